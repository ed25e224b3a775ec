---
# The first rule that matches a container decides. A container that no rule matches is left alone.
burst_policy:
  rules:
    - name: mesh-sidecars
      match:
        containers: [istio-proxy, linkerd-proxy]
      burst: 0  # None, whatever later rules or annotations say.
    - name: services
      match:
        namespaces: [prod, "team-*"]
      burst: 100%  # Bank up to one period's quota; a time such as 40ms works too.
  exclude_namespaces: [kube-system]  # This is the default.

# Leave out nodes whose kernel has no burst, and list them at the end. The default is to fail.
burst_preflight_unsupported: skip
