---
burst_extra_rules:
  - {name: trial, match: {namespaces: edge}, max_quota: 200%}
