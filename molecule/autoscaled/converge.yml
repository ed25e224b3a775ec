---
# The tests build the image themselves, and boot it.
- name: Start from a node without the collection
  ansible.builtin.import_playbook: cpuburst.node.uninstall
  vars:
    cpuburst_hosts: all
