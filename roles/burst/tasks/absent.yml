---
- name: Stop the triggers, put cgroups back and remove the helper
  cpuburst.node.burst_uninstall:
    bin_dir: "{{ burst_bin_dir }}"
    keep_policy: "{{ not burst_policy_manage | bool }}"
    allow_daemon_reload: "{{ burst_allow_daemon_reload }}"
  register: _burst_removed
