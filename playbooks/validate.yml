---
- name: Check every host's policy, without connecting to any
  hosts: "{{ cpuburst_hosts | default('all') }}"
  gather_facts: false
  tasks:
    - name: Check the policy
      ansible.builtin.import_tasks: tasks/check_policy.yml

    - name: Show the policies, and fail if one is invalid  # noqa: run-once[task]
      cpuburst.node.burst_fleet_report:
        kind: validate
        json_file: "{{ cpuburst_json_file | default(omit) }}"
        pods_file: "{{ cpuburst_pods_file | default(omit) }}"
      run_once: true
