---
cpuburst_manage_nri: false
burst_metrics_dir: /srv
burst_policy:
  rules:
    - name: gateway
      match: {namespaces: edge}
      max_quota: 300%
      lend_by: raise
    - name: services
      match: {namespaces: prod}
  # Under emulation, kubelet and the tests alone can take most of the node.
  node_ceiling: 100%
  sustained_ceiling: 100%
