---
# The tests build the image themselves, and boot it.
- name: Start from a node without the collection
  ansible.builtin.import_playbook: ../../playbooks/uninstall.yml
  vars:
    cpuburst_hosts: all
