---
_burst_runs_agent: "{{ burst_agent_enabled | bool and burst_mode == 'enforce' }}"
# YAML reads a bare off as false.
_burst_uses_nri: "{{ _burst_runs_agent | bool and burst_nri not in ['off', false] }}"
_burst_kubeconfig: "{{ burst_kubeconfig | cpuburst.node.kubeconfig_choice if _burst_runs_agent | bool else '' }}"
# Empty in an image build, where preflight does not run.
_burst_found_kubelet: "{{ ansible_facts.burst_preflight.kubelet | default({}) }}"
_burst_kubelet_root: "{{ burst_kubelet_root or _burst_found_kubelet.root_dir | default('/var/lib/kubelet') }}"

_burst_settings:
  mode: "{{ burst_mode }}"
  metrics_dir: "{{ burst_metrics_dir }}"
  runtime_endpoint: "{{ burst_runtime_endpoint }}"
  nri: "{{ burst_nri }}"
  nri_max_delay: "{{ burst_nri_max_delay }}"
  nri_socket: "{{ burst_nri_socket }}"
  node_name: "{{ burst_node_name }}"
  kubelet_root: "{{ _burst_kubelet_root }}"
  cgroup_root: "{{ _burst_found_kubelet.cgroup_root | default('/') }}"

_burst_units:
  cpuburst.service: "{{ lookup('ansible.builtin.template', 'cpuburst.service.j2') }}"
  cpuburst.path: "{{ lookup('ansible.builtin.template', 'cpuburst.path.j2') }}"
  cpuburst.timer: "{{ lookup('ansible.builtin.template', 'cpuburst.timer.j2') }}"
  cpuburst-agent.service: >-
    {{ lookup('ansible.builtin.template', 'cpuburst-agent.service.j2') if _burst_runs_agent | bool else '' }}
  cpuburst-metrics.service: >-
    {{ lookup('ansible.builtin.template', 'cpuburst-metrics.service.j2') if burst_metrics_dir else '' }}
