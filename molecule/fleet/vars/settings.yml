---
cpuburst_manage_nri: false
burst_policy:
  rules:
    - name: fleet
      match: {namespaces: prod}
      burst: 50%
