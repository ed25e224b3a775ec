---
- name: Say why a pod is throttled, and change nothing
  hosts: "{{ lookup('cpuburst.node.hosts', cpuburst_hosts | default('all')) }}"
  gather_facts: false
  tasks:
    - name: Look for the pod, and watch it
      cpuburst.node.burst_why:
        pod: "{{ cpuburst_pod }}"
        duration: "{{ cpuburst_why_duration | default(omit) }}"
      become: true
      when: cpuburst_pod is defined
      register: cpuburst_why_result
      failed_when: false
      ignore_errors: true
      ignore_unreachable: true

    - name: Show the answer  # noqa: run-once[task]
      cpuburst.node.burst_fleet_report:
        kind: why
        pod: "{{ cpuburst_pod | default(omit) }}"
        json_file: "{{ cpuburst_json_file | default(omit) }}"
      run_once: true
