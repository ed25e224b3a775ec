---
# A group's policy replaces the one in all.yml whole; the two are not merged.
burst_policy:
  rules:
    - name: gateway
      match:
        namespaces: prod
        labels: "app=gateway,tier in (edge,api)"
      max_quota: 300%  # For longer spikes: up to three times the limit while the node has room.
      quota_budget: 60s
    - name: everything-else
      match: all

# With NRI, containers have burst before their first instruction. On containerd 1.7 that takes one
# restart of the daemon, through which containers keep running.
containerd_nri_restart: true
