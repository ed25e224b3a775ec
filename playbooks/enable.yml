---
- name: Lift the brake, on every host at once
  hosts: "{{ lookup('cpuburst.node.hosts', cpuburst_hosts | default('all')) }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Switch on
      ansible.builtin.import_tasks: tasks/brake.yml
      vars:
        _cpuburst_brake_state: enabled
