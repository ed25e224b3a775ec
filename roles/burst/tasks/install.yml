---
# One task, so that it can check everything before it changes anything.
- name: Install the helper, its settings, the policy and the systemd units
  cpuburst.node.burst_install:
    # The command cpuburst
    bin_dir: "{{ burst_bin_dir }}"
    # /etc/cpuburst/policy.json
    policy: "{{ lookup('cpuburst.node.joined_policy') if burst_policy_manage | bool else omit }}"
    # /etc/cpuburst/node.json
    settings:
      mode: "{{ burst_mode }}"
      metrics_dir: "{{ burst_metrics_dir }}"
      runtime_endpoint: "{{ burst_runtime_endpoint }}"
      nri: "{{ burst_nri }}"
      nri_max_delay: "{{ burst_nri_max_delay }}"
      nri_socket: "{{ burst_nri_socket }}"
      node_name: "{{ burst_node_name }}"
      events: "{{ 'on' if burst_events | bool and _burst_kubeconfig else '' }}"
      kubelet_root: "{{ _burst_kubelet_root }}"
      cgroup_root: "{{ _burst_found_kubelet.cgroup_root | default('/') }}"
    # /etc/cpuburst/api-*, for credentials that the kubeconfig embeds
    kubeconfig: "{{ _burst_kubeconfig }}"
    # /etc/systemd/system
    units:
      cpuburst.service: "{{ lookup('ansible.builtin.template', 'cpuburst.service.j2') }}"
      cpuburst.path: "{{ lookup('ansible.builtin.template', 'cpuburst.path.j2') }}"
      cpuburst.timer: "{{ lookup('ansible.builtin.template', 'cpuburst.timer.j2') }}"
      cpuburst-agent.service: >-
        {{ lookup('ansible.builtin.template', 'cpuburst-agent.service.j2') if _burst_runs_agent | bool else '' }}
      cpuburst-metrics.service: >-
        {{ lookup('ansible.builtin.template', 'cpuburst-metrics.service.j2') if burst_metrics_dir else '' }}
      cpuburst-metrics.path: >-
        {{ lookup('ansible.builtin.template', 'cpuburst-metrics.path.j2') if burst_metrics_dir else '' }}
    # The stub 90-cpuburst, which the runtime starts and which hands its NRI connection to the agent
    nri_plugin_dir: "{{ burst_nri_plugin_dir }}"
    # /etc/sysctl.d/00-cpuburst.conf
    raise_inotify_limit: "{{ burst_raise_inotify_limit }}"
    start: "{{ burst_start }}"
    allow_daemon_reload: "{{ burst_allow_daemon_reload }}"
  register: _burst_configured
