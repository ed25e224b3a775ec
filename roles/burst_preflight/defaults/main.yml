---
burst_preflight_unsupported: fail
# The role judges the node by the settings of the role burst, where those are set.
burst_preflight_policy: >-
  {{ lookup('cpuburst.node.joined_policy')
  if burst_policy | default(none) and burst_policy_manage | default(true) | bool else none }}
burst_preflight_runtime_endpoint: "{{ burst_runtime_endpoint | default('') }}"
burst_preflight_nri: "{{ burst_nri | default('') }}"
burst_preflight_nri_socket: "{{ burst_nri_socket | default('/run/nri/nri.sock') }}"
