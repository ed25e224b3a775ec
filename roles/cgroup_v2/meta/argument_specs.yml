---
argument_specs:
  main:
    short_description: Move a node to cgroup v2
    version_added: 0.1.0
    description:
      - Sets the kernel argument, reboots only with consent, and verifies the result from the mounts.
      - Changes nothing on a node that is on cgroup v2. Needs root, and a play with C(serial) set to 1 to reboot.
      - Sets the fact C(cgroup_v2_status), with C(mode), C(reboot_pending) and C(drained).
    author: The cpuburst maintainers
    options:
      cgroup_v2_state:
        description: V(absent) takes back this role's own change, and leaves anyone else's.
        type: str
        choices: [present, absent]
        default: present
      cgroup_v2_reboot:
        description: Consent to reboot. Without it, every run reports that a reboot is pending.
        type: bool
        default: false
      cgroup_v2_reboot_timeout:
        description: Seconds that the node gets to come back, and then kubelet to start.
        type: int
        default: 600
      cgroup_v2_drain_tasks:
        description: Absolute path on the controller of a task file to run before the reboot.
        type: str
        default: ""
      cgroup_v2_uncordon_tasks:
        description: Absolute path on the controller of a task file to run once the rebooted node is verified.
        type: str
        default: ""
