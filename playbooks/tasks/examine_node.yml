---
# A host that gives no answer becomes a row of the report.
- name: Examine the node
  cpuburst.node.burst_facts:
    policy: "{{ cpuburst_check_result.policy | default(omit, true) }}"
    runtime_endpoint: "{{ burst_runtime_endpoint | default(omit) }}"
    nri: "{{ burst_nri | default(omit) }}"
    nri_socket: "{{ burst_nri_socket | default(omit) }}"
  become: true
  register: cpuburst_facts_result
  failed_when: false
  ignore_errors: true
  ignore_unreachable: true
