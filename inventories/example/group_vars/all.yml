---
# The first rule that matches a container decides. A container that no rule matches is left alone.
burst_policy:
  rules:
    - name: mesh-sidecars
      match:
        containers: [istio-proxy, linkerd-proxy]
      burst: 0  # None, whatever later rules or annotations say.
    - include: teams  # The rules in the teams' files go here.
    - name: services
      match:
        namespaces: [prod, "team-*"]
      burst: 100%  # Bank up to one period's quota; a time such as 40ms works too.
  exclude_namespaces: [kube-system]  # This is the default.

# Each team writes its own rules, within what it is granted here. The folder also shows CODEOWNERS.
# If one team runs everything, delete these two variables and the include above.
burst_teams_dir: "{{ inventory_dir }}/../teams"
burst_teams:
  payments:
    namespaces: [pay, "pay-*"]
    max_quota: 300%
  search:
    namespaces: search  # With no max_quota, the team's containers get burst and cannot borrow.

# Leave out nodes whose kernel has no burst, and list them at the end. The default is to fail.
burst_preflight_unsupported: skip
