---
# A mistake is kept for the report, so that one run shows those of all hosts.
- name: Check the policy on the controller
  cpuburst.node.burst_policy_check:
    # The role may have been run by a play that gathers facts.
    skip_unresolved: true
  register: cpuburst_check_result
  failed_when: false
  ignore_errors: true
