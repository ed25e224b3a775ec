---
- name: Provision
  ansible.builtin.import_playbook: cpuburst.node.site
  vars:
    containerd_nri_restart: true
    containerd_nri_required: true
    burst_kubeconfig: auto
    burst_metrics_dir: /var/lib/lab-metrics
    burst_policy:
      rules:
        - match: {namespaces: prod}
        - match: {namespaces: edge}
          max_quota: 300%
      # Under emulation, kubelet and the tests alone can take most of the node.
      node_ceiling: 100%
      sustained_ceiling: 100%
