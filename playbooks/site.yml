---
- name: Check every host's policy before any node changes
  hosts: "{{ lookup('cpuburst.node.hosts', cpuburst_hosts | default('all')) }}"
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Check the inventory
      ansible.builtin.import_tasks: tasks/check_inventory.yml

    - name: Check the policy
      ansible.builtin.import_role:
        name: cpuburst.node.burst
        tasks_from: validate
      when: burst_state != 'absent'
      tags: [burst]

- name: Provision the nodes, stopping at the first batch that fails
  hosts: "{{ cpuburst_hosts | default('all') }}"
  gather_facts: false
  become: true
  serial: "{{ cpuburst_serial | default([1, '10%', '25%']) }}"
  max_fail_percentage: 0
  tasks:
    - name: Gather the node's names, where burst_node_name is made of them
      ansible.builtin.setup:
        gather_subset: ["!all", "!min", platform]
      when: burst_node_name is undefined
      tags: [always]

    - name: Give containers burst
      ansible.builtin.import_role:
        name: cpuburst.node.burst

    - name: Switch containerd's NRI on
      ansible.builtin.import_role:
        name: cpuburst.node.containerd_nri
      when:
        - burst_state == 'present' and burst_start | bool
        - cpuburst_manage_nri | default(_burst_uses_nri) | bool
        - ansible_facts.burst_preflight.verdict | default('ready') not in ['unsupported', 'disabled']

    - name: Check the batch
      ansible.builtin.import_tasks: tasks/require_whole_batch.yml

- name: Sum up
  hosts: "{{ cpuburst_hosts | default('all') }}"
  gather_facts: false
  tasks:
    - name: Say what changed, and fail if every node was skipped  # noqa: run-once[task]
      cpuburst.node.burst_fleet_report:
        kind: site
      run_once: true
      tags: [burst]
