---
- name: Remove the product, as these tests start from a node without it
  ansible.builtin.import_playbook: ../../playbooks/uninstall.yml
  vars:
    cpuburst_hosts: all
