---
- name: Put the brake on, on every host at once
  hosts: "{{ lookup('cpuburst.node.hosts', cpuburst_hosts | default('all')) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Switch off
      ansible.builtin.import_tasks: tasks/brake.yml
      vars:
        _cpuburst_brake_state: disabled
