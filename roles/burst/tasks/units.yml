---
- name: Install and start the systemd units
  cpuburst.node.burst_install:
    step: units
    raise_inotify_limit: "{{ burst_raise_inotify_limit }}"
    bin_dir: "{{ burst_bin_dir }}"
    settings: "{{ _burst_settings }}"
    units: "{{ _burst_units }}"
    start: "{{ burst_start }}"
    allow_daemon_reload: "{{ burst_allow_daemon_reload }}"
