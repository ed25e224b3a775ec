---
- name: Provision, and leave NRI off
  ansible.builtin.import_playbook: cpuburst.node.site
  vars:
    cpuburst_manage_nri: false
    burst_policy:
      rules:
        - match: all
