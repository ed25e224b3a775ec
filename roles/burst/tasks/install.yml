---
# It is given the units and the kubeconfig too, so that it can stop the run before anything changes.
- name: Install the helper
  cpuburst.node.burst_install:
    step: helper
    kubeconfig: "{{ _burst_kubeconfig }}"
    bin_dir: "{{ burst_bin_dir }}"
    settings: "{{ _burst_settings }}"
    units: "{{ _burst_units }}"
    start: "{{ burst_start }}"
    allow_daemon_reload: "{{ burst_allow_daemon_reload }}"
