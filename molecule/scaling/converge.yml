---
- name: Provision
  ansible.builtin.import_playbook: cpuburst.node.site
  vars:
    # So NRI is on where containerd has it.
    containerd_nri_restart: true
    burst_kubeconfig: /etc/kubernetes/kubelet.conf
    burst_policy:
      rules:
        - name: budgeted
          match: {labels: budget}
          max_quota: 300%
          lend_by: raise
          quota_budget: 5s
        - name: scaled
          match: {labels: scaled}
          max_quota: 300%
          lend_by: raise
      annotations:
        namespaces: "team-*"
        max_quota: 300%
      # Under emulation, kubelet and the tests alone can take most of the node.
      node_ceiling: 100%
      sustained_ceiling: 100%
