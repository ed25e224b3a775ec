---
- name: Bootstrap as the docs of release 0.2.0 say
  ansible.builtin.import_playbook: released/bootstrap.yml
  vars:
    pull_repository: file:///srv/fleet
