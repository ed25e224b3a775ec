---
- name: Manage NRI in containerd
  tags: [containerd_nri]
  block:
    - name: Bring config and daemon to the wanted NRI state
      cpuburst.node.containerd_nri:
        state: "{{ containerd_nri_state }}"
        restart: "{{ containerd_nri_restart }}"
        restart_timeout: "{{ containerd_nri_restart_timeout }}"
        required: "{{ containerd_nri_required }}"
        runtime_endpoint: "{{ containerd_nri_runtime_endpoint }}"
      register: _containerd_nri_result
  always:
    - name: Set containerd_nri_status
      ansible.builtin.set_fact:
        containerd_nri_status: "{{ _containerd_nri_result.status }}"
      when: _containerd_nri_result.status is defined
