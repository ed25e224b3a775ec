---
- name: Check the policy on the controller
  cpuburst.node.burst_policy_check:
    policy: "{{ burst_policy | default(omit) }}"
    managed: "{{ burst_policy_manage }}"
    mode: "{{ burst_mode }}"
    agent_enabled: "{{ burst_agent_enabled }}"
    kubeconfig: "{{ burst_kubeconfig }}"
    nri: "{{ burst_nri }}"
    nri_max_delay: "{{ burst_nri_max_delay }}"
    runtime_endpoint: "{{ burst_runtime_endpoint }}"
