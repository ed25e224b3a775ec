---
# These go before the rules of all.yml, which stay in force.
burst_extra_rules:
  - name: gateway
    match:
      namespaces: prod
      containers: gateway
      labels: "tier in (edge,api)"
    max_quota: 300%  # For longer spikes: up to three times the limit while the node has room.
    quota_budget: 60s

# With NRI, containers have burst before their first instruction. On containerd 1.7 that takes one
# restart of the daemon, through which containers keep running.
containerd_nri_restart: true
