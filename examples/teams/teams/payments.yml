---
rules:
  - name: api
    match: {containers: app}
    max_quota: 200%
  - name: batch
    match: {namespaces: pay-batch}
    burst: 20ms
