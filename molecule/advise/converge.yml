---
- name: Start from nodes with nothing installed, as the uninstall playbook leaves them
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Remove the helper
      ansible.builtin.import_role:
        name: cpuburst.node.burst
        tasks_from: absent
