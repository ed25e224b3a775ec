---
- name: Check every host's variables, without connecting to any
  # A play with no hosts would pass. Until the play has its own, ansible_play_hosts_all is what --limit leaves.
  hosts: >-
    {{ cpuburst_hosts | default('all')
    if query('ansible.builtin.inventory_hostnames', cpuburst_hosts | default('all'))
    | intersect(ansible_play_hosts_all + ['localhost'])
    else undef(hint='No host matches. Check -i, --limit and cpuburst_hosts.') }}
  gather_facts: false
  tasks:
    - name: Review the policies, and fail on a mistake  # noqa: run-once[task]
      cpuburst.node.burst_fleet_report:
        kind: validate
        json_file: "{{ cpuburst_json_file | default(omit) }}"
        pods_file: "{{ cpuburst_pods_file | default(omit) }}"
        baseline_file: "{{ cpuburst_baseline_file | default(omit) }}"
        markdown_file: "{{ cpuburst_markdown_file | default(omit) }}"
      run_once: true
