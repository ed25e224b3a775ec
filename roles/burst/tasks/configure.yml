---
- name: Write the settings and the policy
  cpuburst.node.burst_install:
    step: configuration
    policy: "{{ lookup('cpuburst.node.joined_policy') if burst_policy_manage | bool else omit }}"
    kubeconfig: "{{ _burst_kubeconfig }}"
    bin_dir: "{{ burst_bin_dir }}"
    settings: "{{ _burst_settings }}"
    units: "{{ _burst_units }}"
    start: "{{ burst_start }}"
    allow_daemon_reload: "{{ burst_allow_daemon_reload }}"
  register: _burst_configured
