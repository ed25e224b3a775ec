---
- name: Move nodes to cgroup v2, one at a time, stopping at the first that fails
  # No default: nobody should reboot a fleet by leaving an argument out.
  hosts: >-
    {{ lookup('cpuburst.node.hosts',
              cpuburst_hosts | mandatory('Name the hosts to move: -e cpuburst_hosts=GROUP')) }}
  gather_facts: false
  become: true
  serial: 1
  # With any_errors_fatal instead, the run would go on after a node that has become unreachable.
  max_fail_percentage: 0
  tasks:
    - name: Check the inventory
      ansible.builtin.import_tasks: tasks/check_inventory.yml

    - name: Set the cgroup mode
      ansible.builtin.import_role:
        name: cpuburst.node.cgroup_v2
