---
- name: Put every value back and remove cpuburst
  # No default: nobody should strip a fleet by leaving an argument out.
  hosts: >-
    {{ lookup('cpuburst.node.hosts',
              cpuburst_hosts | mandatory('Name the hosts to uninstall from: -e cpuburst_hosts=GROUP')) }}
  gather_facts: false
  become: true
  tasks:
    - name: Check the inventory
      ansible.builtin.import_tasks: tasks/check_inventory.yml

    # First, as the next pull would install everything again.
    - name: Stop the pulls
      cpuburst.node.burst_pull_units:
        state: absent

    - name: Remove the helper
      ansible.builtin.import_role:
        name: cpuburst.node.burst
        tasks_from: absent

- name: Take back our edit of containerd's config, where that is asked for
  hosts: "{{ cpuburst_hosts }}"
  gather_facts: false
  become: true
  serial: "{{ cpuburst_serial | default([1, '10%', '25%']) }}"
  max_fail_percentage: 0
  tasks:
    - name: Switch containerd's NRI off
      ansible.builtin.import_role:
        name: cpuburst.node.containerd_nri
      when: containerd_nri_state == 'absent'

    - name: Check the batch
      ansible.builtin.import_tasks: tasks/require_whole_batch.yml
      when: containerd_nri_state == 'absent' and containerd_nri_restart | bool
