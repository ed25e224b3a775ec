---
- name: Check every host's variables, without connecting to any
  hosts: "{{ lookup('cpuburst.node.hosts', cpuburst_hosts | default('all')) }}"
  gather_facts: false
  tasks:
    - name: Review the policies, and fail on a mistake  # noqa: run-once[task]
      cpuburst.node.burst_fleet_report:
        kind: validate
        json_file: "{{ cpuburst_json_file | default(omit) }}"
        pods_file: "{{ cpuburst_pods_file | default(omit) }}"
        baseline_file: "{{ cpuburst_baseline_file | default(omit) }}"
        markdown_file: "{{ cpuburst_markdown_file | default(omit) }}"
        default_namespace: "{{ cpuburst_default_namespace | default(omit) }}"
        fail_on: "{{ cpuburst_fail_on | default(omit) }}"
      run_once: true
