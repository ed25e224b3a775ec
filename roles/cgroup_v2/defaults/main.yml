---
cgroup_v2_state: present
cgroup_v2_reboot: false
cgroup_v2_reboot_timeout: 600
cgroup_v2_drain_tasks: ""
cgroup_v2_uncordon_tasks: ""
