---
burst_policy:
  rules:
    - name: prod
      match: {namespaces: [prod]}
      burst: 100%
