---
containerd_nri_state: present
containerd_nri_restart: false
containerd_nri_restart_timeout: 120
containerd_nri_required: false
containerd_nri_runtime_endpoint: "{{ burst_runtime_endpoint | default('') }}"
