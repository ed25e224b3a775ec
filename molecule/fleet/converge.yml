---
- name: Take the settings that the tests pass to the playbooks
  hosts: all
  gather_facts: false
  tasks:
    - name: Read the settings
      ansible.builtin.include_vars: settings.yml

- name: Provision
  ansible.builtin.import_playbook: cpuburst.node.site
