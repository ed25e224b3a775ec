---
- name: Check the policy on the controller
  cpuburst.node.burst_policy_check:
