---
- name: Remove the product, as these tests are about the platform without it
  ansible.builtin.import_playbook: ../../playbooks/uninstall.yml
  vars:
    cpuburst_hosts: all
