---
burst_image_containerd_config: /etc/containerd/config.toml
