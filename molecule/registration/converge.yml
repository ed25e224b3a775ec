---
- name: Provision with NRI
  ansible.builtin.import_playbook: ../nri/converge.yml
