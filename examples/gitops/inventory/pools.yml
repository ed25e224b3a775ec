---
plugin: cpuburst.node.pools
label: karpenter.sh/nodepool
pools:
  web: [production]
  web-canary: [production, canary]
