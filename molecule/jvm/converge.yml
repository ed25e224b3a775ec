---
- name: Provision
  ansible.builtin.import_playbook: cpuburst.node.site
  vars:
    containerd_nri_restart: true
    containerd_nri_required: true
    burst_policy:
      rules:
        - name: jvm
          match: {labels: runtime=java}
          startup_quota: 400%
