---
burst_pull_state: present
burst_pull_repository: ""
burst_pull_branch: main
burst_pull_interval: 600
burst_pull_command: ansible-pull
burst_pull_start: true
