---
argument_specs:
  main:
    short_description: Find out whether a node can do what the burst policy asks
    version_added: 0.1.0
    description:
      - Changes nothing. Sets the fact C(burst_preflight), with what was found and a C(verdict).
      - The verdict is C(ready), C(waiting) (no runtime or kubelet yet), C(disabled) (switched off on the node)
        or C(unsupported), with each cause and its remedy in C(problems).
    author: The cpuburst maintainers
    options:
      burst_preflight_unsupported:
        description: Whether an unsupported node fails, or is skipped and listed.
        type: str
        choices: [fail, skip]
        default: fail
      burst_preflight_policy:
        description:
          - The policy to judge by; by default C(burst_policy), with the teams' rules and C(burst_extra_rules).
          - Without one, the node's own is used, or else burst is taken to be needed.
        type: raw
      burst_preflight_runtime_endpoint:
        description: The CRI socket; C(burst_runtime_endpoint) by default.
        type: str
      burst_preflight_nri:
        description: V(auto), V(always) or V(off); C(burst_nri) by default, or else the node's own setting.
        # YAML reads a bare off as false.
        type: raw
        version_added: 0.2.0
      burst_preflight_nri_socket:
        description: The NRI socket; C(burst_nri_socket) by default.
        type: str
