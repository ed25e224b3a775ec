"""How long kubelet gets to write a pod's own quota, once its containers are resized."""

SETTLE_S = 10.0
