---
- name: Compare each node with the inventory, and change nothing
  hosts: "{{ lookup('cpuburst.node.hosts', cpuburst_hosts | default('all')) }}"
  gather_facts: false
  tasks:
    - name: Check the policy
      ansible.builtin.import_tasks: tasks/check_policy.yml

    - name: Ask the node
      cpuburst.node.burst_status:
        bin_dir: "{{ burst_bin_dir | default(omit) }}"
        agent: "{{ burst_agent_enabled | default(omit) }}"
        kubeconfig: "{{ burst_kubeconfig | default(omit) }}"
        timeout: "{{ cpuburst_drift_timeout | default(omit) }}"
        namespace: "{{ cpuburst_namespace | default(omit) }}"
        pod: "{{ cpuburst_pod | default(omit) }}"
      become: true
      register: cpuburst_status_result
      failed_when: false
      ignore_errors: true
      ignore_unreachable: true

    - name: Find out whether a node without the helper is one that site skips
      ansible.builtin.import_tasks: tasks/examine_node.yml
      when:
        - cpuburst_status_result is reachable
        - cpuburst_status_result.node.state | default('not_installed') == 'not_installed'

    - name: Show the fleet, and fail on drift  # noqa: run-once[task]
      cpuburst.node.burst_fleet_report:
        kind: status
        namespace: "{{ cpuburst_namespace | default(omit) }}"
        pod: "{{ cpuburst_pod | default(omit) }}"
        json_file: "{{ cpuburst_json_file | default(omit) }}"
      run_once: true
