---
- name: Remove the product, as the tutorial starts from a node without it
  ansible.builtin.import_playbook: ../../playbooks/uninstall.yml
  vars:
    cpuburst_hosts: all
