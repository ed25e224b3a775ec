---
- name: Install the helper, its policy and its units
  cpuburst.node.burst_install:
    bin_dir: "{{ burst_bin_dir }}"
    policy: "{{ burst_policy if burst_policy_manage | bool else omit }}"
    start: "{{ burst_start }}"
    raise_inotify_limit: "{{ burst_raise_inotify_limit }}"
    kubeconfig: "{{ burst_kubeconfig if burst_runs_agent | bool else '' }}"
    settings:
      mode: "{{ burst_mode }}"
      metrics_dir: "{{ burst_metrics_dir }}"
      runtime_endpoint: "{{ burst_runtime_endpoint }}"
      nri: "{{ burst_nri }}"
      nri_max_delay: "{{ burst_nri_max_delay }}"
      nri_socket: "{{ burst_nri_socket }}"
      node_name: "{{ burst_node_name }}"
      kubelet_root: "{{ burst_watched_kubelet_root }}"
      cgroup_root: "{{ burst_found_kubelet.cgroup_root | default('/') }}"
    units:
      cpuburst.service: "{{ lookup('ansible.builtin.template', 'cpuburst.service.j2') }}"
      cpuburst.path: "{{ lookup('ansible.builtin.template', 'cpuburst.path.j2') }}"
      cpuburst.timer: "{{ lookup('ansible.builtin.template', 'cpuburst.timer.j2') }}"
      cpuburst-agent.service: >-
        {{ lookup('ansible.builtin.template', 'cpuburst-agent.service.j2') if burst_runs_agent | bool else omit }}
      cpuburst-metrics.service: >-
        {{ lookup('ansible.builtin.template', 'cpuburst-metrics.service.j2') if burst_metrics_dir else omit }}

- name: Apply the policy and read it back from the kernel
  cpuburst.node.burst_verify:
    agent: "{{ burst_runs_agent }}"
    timeout: "{{ burst_verify_timeout }}"
  register: burst_result
  when: burst_start | bool and not ansible_check_mode

- name: Show the result
  ansible.builtin.debug:
    msg: "{{ burst_result.summary }}"
  when: burst_start | bool and not ansible_check_mode
