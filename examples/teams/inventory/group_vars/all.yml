---
burst_teams_dir: "{{ inventory_dir }}/../teams"
burst_teams:
  payments: {namespaces: [pay, "pay-*"], max_quota: 300%, max_startup_quota: 400%, max_priority: high}
  search: {namespaces: search}

burst_policy:
  rules:
    - {name: mesh-sidecars, match: {containers: istio-proxy}, burst: 0}
    - include: teams
    - name: prod
      match: {namespaces: [prod]}
      burst: 100%
