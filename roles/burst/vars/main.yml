---
_burst_runs_agent: "{{ burst_agent_enabled | bool and burst_mode == 'enforce' }}"
# YAML reads a bare off as false.
_burst_uses_nri: "{{ _burst_runs_agent | bool and burst_nri not in ['off', false] }}"
_burst_kubeconfig: "{{ burst_kubeconfig | cpuburst.node.kubeconfig_choice if _burst_runs_agent | bool else '' }}"
# Empty in an image build, where preflight does not run.
_burst_found_kubelet: "{{ ansible_facts.burst_preflight.kubelet | default({}) }}"
_burst_kubelet_root: "{{ burst_kubelet_root or _burst_found_kubelet.root_dir | default('/var/lib/kubelet') }}"
