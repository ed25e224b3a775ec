---
- name: Make the node bare
  ansible.builtin.import_playbook: ../../playbooks/uninstall.yml
  vars:
    cpuburst_hosts: all
    containerd_nri_state: absent
