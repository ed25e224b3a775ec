---
# A mistake is kept for the report, so that one run shows those of all hosts.
- name: Check the policy on the controller
  cpuburst.node.burst_policy_check:
    policy: "{{ burst_policy | default(omit) }}"
    managed: "{{ burst_policy_manage | default(omit) }}"
    mode: "{{ burst_mode | default(omit) }}"
    agent_enabled: "{{ burst_agent_enabled | default(omit) }}"
    kubeconfig: "{{ burst_kubeconfig | default(omit) }}"
    nri: "{{ burst_nri | default(omit) }}"
    nri_max_delay: "{{ burst_nri_max_delay | default(omit) }}"
    runtime_endpoint: "{{ burst_runtime_endpoint | default(omit) }}"
  when: burst_state | default('present') != 'absent'
  register: cpuburst_check_result
  failed_when: false
  ignore_errors: true
