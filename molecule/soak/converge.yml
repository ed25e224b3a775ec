---
- name: Provision
  ansible.builtin.import_playbook: cpuburst.node.site
  when: lookup('ansible.builtin.env', 'SOAK_ARM') != 'control'
  vars:
    containerd_nri_restart: true
    containerd_nri_required: true
    # The soak writes its own policies.
    burst_policy:
      rules: []
