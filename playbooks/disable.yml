---
- name: Put the brake on, on every host at once
  # A play with no hosts would pass.
  hosts: >-
    {{ query('ansible.builtin.inventory_hostnames', cpuburst_hosts | default('all'))
    or undef(hint='No host matches. Check -i and cpuburst_hosts.') }}
  gather_facts: false
  strategy: linear
  tasks:
    - name: Switch off
      ansible.builtin.import_tasks: tasks/brake.yml
      vars:
        _cpuburst_brake_state: disabled
