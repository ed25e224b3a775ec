---
# Stands in for both the drain and the uncordon tasks.
- name: Log the cgroup file system, and fail if the test says so
  ansible.builtin.raw: >-
    stat -fc %T /sys/fs/cgroup >>/root/steps &&
    test $(wc -l </root/steps) != {{ failing_step | default(0) }}
  changed_when: true
