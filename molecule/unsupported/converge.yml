---
- name: Provision a fleet with one node whose kernel has no burst
  ansible.builtin.import_playbook: cpuburst.node.site
  vars:
    burst_preflight_unsupported: skip
    burst_policy:
      rules:
        - match: all
