---
- name: Provision
  ansible.builtin.import_playbook: cpuburst.node.site
  vars:
    burst_policy:
      rules:
        - {name: budgeted, match: {pods: budgeted}, max_quota: 300%, quota_budget: 5s, lend_by: top-up}
        - {name: topped-up, match: {pods: "topped-up*"}, max_quota: 300%, lend_by: top-up}
        - {name: starting, match: {pods: starting}, startup_quota: 400%, startup_time: 40s}
      # Under emulation, kubelet and the tests alone can take most of the node.
      node_ceiling: 100%
      sustained_ceiling: 100%
