---
- name: Take the node out of service
  when: _cgroup_v2_boot.reboot_pending and not ansible_check_mode
  block:
    - name: Note the drain, so that the next run finishes one that is cut short
      ansible.builtin.copy:
        dest: "{{ _cgroup_v2_boot.drained_file }}"
        content: "{{ 'kubelet' if _cgroup_v2_boot.kubelet else 'no kubelet' }}"
        mode: "0644"

    - name: Run the drain tasks
      ansible.builtin.include_tasks:
        file: "{{ cgroup_v2_drain_tasks }}"
        # Otherwise --tags would keep the reboot and skip the drain.
        apply: &always
          tags: [always]
      when: cgroup_v2_drain_tasks | length > 0

- name: Reboot
  ansible.builtin.reboot:
    reboot_timeout: "{{ cgroup_v2_reboot_timeout }}"
  when: _cgroup_v2_boot.reboot_pending

- name: Put the node back in service
  when: not ansible_check_mode
  block:
    - name: Verify the mounts, and that kubelet is back
      cpuburst.node.cgroup_v2_verify:
        state: "{{ cgroup_v2_state }}"
        kubelet: "{{ _cgroup_v2_boot.kubelet }}"
        timeout: "{{ cgroup_v2_reboot_timeout }}"
      register: _cgroup_v2_verified

    - name: Run the uncordon tasks
      ansible.builtin.include_tasks:
        file: "{{ cgroup_v2_uncordon_tasks }}"
        apply: *always
      when: cgroup_v2_uncordon_tasks | length > 0

    - name: Remove the note of the drain
      ansible.builtin.file:
        path: "{{ _cgroup_v2_boot.drained_file }}"
        state: absent

    - name: Update cgroup_v2_status
      ansible.builtin.set_fact:
        cgroup_v2_status:
          mode: "{{ _cgroup_v2_verified.mode }}"
          reboot_pending: false
          drained: false
