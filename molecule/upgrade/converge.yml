---
# The tests run each release's playbooks themselves.
- name: Start from a node without the collection
  ansible.builtin.import_playbook: ../../playbooks/uninstall.yml
  vars:
    cpuburst_hosts: all
