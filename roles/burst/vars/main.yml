---
burst_runs_agent: "{{ burst_agent_enabled | bool and burst_mode == 'enforce' }}"
# YAML reads a bare off as false.
_burst_uses_nri: "{{ burst_runs_agent | bool and burst_nri not in ['off', false] }}"
# Empty in an image build, where preflight does not run.
burst_found_kubelet: "{{ ansible_facts.burst_preflight.kubelet | default({}) }}"
burst_watched_kubelet_root: "{{ burst_kubelet_root or burst_found_kubelet.root_dir | default('/var/lib/kubelet') }}"
