---
- name: Find out what each node can do, and change nothing
  hosts: "{{ lookup('cpuburst.node.hosts', cpuburst_hosts | default('all')) }}"
  gather_facts: false
  tasks:
    - name: Take the policy to judge by, where there is a valid one
      ansible.builtin.import_tasks: tasks/check_policy.yml
      when: burst_policy is defined

    - name: Examine the node
      ansible.builtin.import_tasks: tasks/examine_node.yml

    - name: Show the fleet  # noqa: run-once[task]
      cpuburst.node.burst_fleet_report:
        kind: survey
        json_file: "{{ cpuburst_json_file | default(omit) }}"
      run_once: true
