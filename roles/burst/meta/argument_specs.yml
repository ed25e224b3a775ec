---
argument_specs:
  main:
    short_description: Give matching containers on a Kubernetes node CPU burst
    version_added: 0.1.0
    description:
      - Checks the policy and the node, installs the helper with its triggers, applies the policy and reads
        the result back from the kernel. Restarts neither the runtime nor kubelet.
    author: The cpuburst maintainers
    options:
      burst_state:
        description: With V(absent), every value is put back and the helper is removed.
        type: str
        choices: [present, absent]
        default: present
      burst_mode:
        description:
          - With V(report), the node shows and exports what the policy would do, and runs no agent.
          - It writes to no cgroup, other than to take back values from a time when it enforced.
        type: str
        choices: [enforce, report]
        default: enforce
      burst_policy:
        description: Which containers get how much. Required, unless O(burst_policy_manage=false).
        type: raw
      burst_extra_rules:
        description: Rules that go before those of O(burst_policy), so that a group can add to the policy.
        type: raw
        version_added: 0.2.0
      burst_teams:
        description:
          - A map from each team's name to its grant, which has C(namespaces) and may have C(max_quota),
            C(max_startup_quota), C(max_startup_time) and C(max_priority).
          - 'The teams'' rules go where O(burst_policy) has the rule C(include: teams).'
        type: raw
        version_added: 0.2.0
      burst_teams_dir:
        description: The folder on the controller that has one file of rules for each team, outside the inventory.
        type: raw
        version_added: 0.2.0
      burst_policy_manage: &policy_manage
        description: With V(false), C(/etc/cpuburst/policy.json) is someone else's to write and to remove.
        type: bool
        default: true
      burst_agent_enabled:
        description:
          - Run the resident agent, for NRI, drift repair and lending.
          - With V(false), the path unit and the timer do the work alone.
        type: bool
        default: true
      burst_kubeconfig:
        description:
          - V(auto) for kubelet's kubeconfig, or the path of one on the node. The agent then follows edits
            to running pods' labels and annotations. Empty or V(off) for none.
          - This is the only setting that gives the agent a network.
        type: raw
        default: ""
      burst_events:
        description:
          - Post Kubernetes Events on pods, which C(kubectl describe pod) shows. Needs O(burst_kubeconfig).
          - They say what a container was granted, that it is throttled in spite of that and what to change,
            and that an annotation was ignored.
        type: bool
        default: false
        version_added: 0.3.0
      burst_node_name:
        description: The node's name in Kubernetes, if neither the credentials nor the host name give it.
        type: str
        default: ""
      burst_metrics_dir:
        description: The folder of node_exporter's textfile collector. Empty for no metrics.
        type: str
        default: ""
      burst_runtime_endpoint:
        description: The CRI socket, as C(unix:///path), if it is not found by itself.
        type: str
        default: ""
      burst_nri:
        description:
          - Registering with NRI makes the runtime wait for containers that are stopping, and hold up all others.
          - With V(auto), the agent registers only while no container has a grace period over O(burst_nri_max_delay).
          - With V(always), it registers whatever the grace periods are. With V(off), it never does.
        # YAML reads a bare off as false.
        type: raw
        default: auto
        version_added: 0.2.0
      burst_nri_max_delay:
        description: Seconds for which a registration with NRI may hold up the node's containers.
        type: int
        default: 30
        version_added: 0.2.0
      burst_nri_socket:
        description: The runtime's NRI socket.
        type: str
        default: /run/nri/nri.sock
      burst_nri_plugin_dir:
        description:
          - The folder whose NRI plugins the runtime starts, which is C(plugin_path) in containerd's config
            and C(nri_plugin_dir) in CRI-O's.
          - A stub there puts the agent on NRI whenever the runtime starts. Empty for no stub.
        type: str
        default: /opt/nri/plugins
        version_added: 0.3.0
      burst_kubelet_root:
        description: Kubelet's C(--root-dir), if it cannot be read from a running kubelet.
        type: str
        default: ""
      burst_raise_inotify_limit:
        description:
          - Raise C(fs.inotify.max_user_instances) where it is the kernel's default.
          - A node's containers can use that up, which stops the path unit.
        type: bool
        default: true
      burst_allow_daemon_reload: &allow_daemon_reload
        description:
          - Consent to C(systemctl daemon-reload) on a node with NVIDIA's runtime or driver, where it can take GPUs
            from running containers. It is needed only when a unit changes.
          - Without it, installing stops before it changes anything, and uninstalling leaves the reload out.
        type: bool
        default: false
        version_added: 0.2.0
      burst_start:
        description:
          - With V(false), for an image build, the units are installed and enabled for the next boot.
          - Nothing is started or applied, and the machine that builds the image is not judged.
        type: bool
        default: true
      burst_bin_dir: &bin_dir
        description: Where the command C(cpuburst) goes.
        type: str
        default: /usr/local/bin
      burst_verify_timeout:
        description: Seconds that the node may take to be as the policy says.
        type: int
        default: 30
  validate:
    short_description: Check the policy on the controller
    description: Connects to nothing. Takes the variables of the main entry point.
    author: The cpuburst maintainers
    options: {}
  absent:
    short_description: Put every value back and remove the helper
    description: Works without a runtime, without a policy and on an unsupported node.
    author: The cpuburst maintainers
    options:
      burst_policy_manage: *policy_manage
      burst_allow_daemon_reload: *allow_daemon_reload
      burst_bin_dir: *bin_dir
