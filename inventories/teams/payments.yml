---
# These rules reach only the namespaces that burst_teams grants to payments.
rules:
  - name: api
    match:
      labels: app=api
    burst: 100%
    # Add `max_quota: 200%` to let it borrow. The team's grant allows up to 300%.
  - name: rest
    match: all
    burst: 50%
