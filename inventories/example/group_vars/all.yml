---
# The first rule that matches a container decides. A container that no rule matches is left alone.
burst_policy:
  rules:
    - name: everything
      match: all
      burst: 100%  # Bank up to one period's quota; a time such as 40ms works too.
  exclude_namespaces: [kube-system]  # This is the default.
