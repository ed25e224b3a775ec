---
- name: Start from nodes with nothing installed
  ansible.builtin.import_playbook: cpuburst.node.uninstall
  vars:
    cpuburst_hosts: all
