---
argument_specs:
  main:
    short_description: Put CPU burst into a node image
    description:
      - Installs the helper and C(burst_policy), enables NRI in containerd's config, and sets up pulling if
        C(burst_pull_repository) is set. It takes the variables of the roles C(burst) and C(burst_pull).
      - Starts and restarts nothing, so it also works in a chroot. Everything starts when a node boots.
    version_added: 0.3.0
    author: The cpuburst maintainers
    options:
      burst_image_containerd_config:
        description:
          - The file in which NRI is enabled, if the image is to run the agent with NRI.
          - Empty to leave NRI as it is, as for CRI-O, k3s, or a containerd that is too old for it.
        type: str
        default: /etc/containerd/config.toml
