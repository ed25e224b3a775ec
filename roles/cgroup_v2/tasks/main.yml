---
- name: Manage the cgroup mode
  tags: [cgroup_v2]
  block:
    - name: Check that the drain and uncordon task files exist
      ansible.builtin.assert:
        that: item is abs and item is file
        fail_msg: "{{ item }} must be the absolute path of a task file on the controller."
        quiet: true
      loop: "{{ [cgroup_v2_drain_tasks, cgroup_v2_uncordon_tasks] | select | list }}"

    - name: Check that a reboot would take down this node only
      ansible.builtin.assert:
        that:
          - ansible_play_batch | length == 1
          - ansible_connection | default('ssh') not in ['local', 'ansible.builtin.local']
        fail_msg: "cgroup_v2_reboot needs a play with `serial: 1`, run from another machine."
        quiet: true
      when: cgroup_v2_reboot | bool

    - name: Set the kernel argument for the next boot
      cpuburst.node.cgroup_v2_boot:
        state: "{{ cgroup_v2_state }}"
      register: _cgroup_v2_boot

    - name: Set cgroup_v2_status
      ansible.builtin.set_fact:
        cgroup_v2_status:
          mode: "{{ _cgroup_v2_boot.mode }}"
          reboot_pending: "{{ _cgroup_v2_boot.reboot_pending }}"
          drained: "{{ _cgroup_v2_boot.drained }}"

    - name: Drain, reboot, verify and uncordon
      ansible.builtin.import_tasks: reboot.yml
      when:
        - cgroup_v2_reboot | bool
        - _cgroup_v2_boot.reboot_pending or _cgroup_v2_boot.drained

    - name: Show the result
      ansible.builtin.debug:
        msg: >-
          cgroup mode {{ cgroup_v2_status.mode }}{{
          ', reboot pending' if cgroup_v2_status.reboot_pending else '' }}{{
          ', left drained by an earlier run' if cgroup_v2_status.drained else '' }}.
          {{ _cgroup_v2_boot.msg if cgroup_v2_status.mode == _cgroup_v2_boot.mode else '' }}
