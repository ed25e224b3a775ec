---
- name: Bootstrap as the docs say
  ansible.builtin.import_playbook: ../../examples/gitops/bootstrap.yml
  vars:
    pull_repository: file:///srv/fleet
