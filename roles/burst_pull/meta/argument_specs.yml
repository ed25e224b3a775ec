---
argument_specs:
  main:
    short_description: Make a node pull its burst policy from git
    description:
      - Installs a systemd timer that runs C(ansible-pull) on the repository's C(local.yml), with its folder
        C(inventory). The node needs git and ansible-core 2.18 or later.
      - With the inventory plugin C(cpuburst.node.pools), a node needs no entry in that inventory.
    version_added: 0.3.0
    author: The cpuburst maintainers
    options:
      burst_pull_state:
        description: With V(absent), the pulls stop and their units and checkout are removed. The policy stays.
        type: str
        choices: [present, absent]
        default: present
      burst_pull_repository:
        description: The git repository's address, without a password. Whoever can push to it is root on the node.
        type: str
        default: ""
      burst_pull_branch:
        description: The branch or tag to pull.
        type: str
        default: main
      burst_pull_interval:
        description: Seconds from the end of one pull to the next, at least 60. Up to a minute is added at random.
        type: int
        default: 600
      burst_pull_command:
        description: The name or path of C(ansible-pull) on the node.
        type: str
        default: ansible-pull
      burst_pull_start:
        description: With V(false), for an image build, the timer is only enabled for the next boot.
        type: bool
        default: true
