---
# What the reference says of names that have no description in the code. `make reference` fails if one is missing.
playbook_variables:
  cpuburst_hosts:
    default: '`all`'
    meaning: The hosts to run on. `uninstall` and `cgroup_v2` have no default. Give it with `-e`
  cpuburst_serial:
    default: '`[1, 10%, 25%]`'
    meaning: Batch sizes. The run stops after the first batch with a failed or unreachable host. Give it with `-e`
  cpuburst_manage_nri:
    default: true if the node is to run the agent and `burst_nri` is not `off`
    meaning: Whether `site` runs `containerd_nri`. It never does on a node that is `disabled` or `unsupported`
  cpuburst_json_file:
    meaning: A file on the controller that gets the report as JSON, also when the run fails
  cpuburst_pods_file:
    meaning: 'For `validate`: a pod dump, or rendered manifests'
  cpuburst_default_namespace:
    default: '`default`'
    meaning: 'For `validate`: the namespace of manifests that name none'
  cpuburst_fail_on:
    default: '`mistakes`'
    meaning: 'For `validate`: what fails the run. `losses` adds containers that get less than in the baseline, and
      `warnings` adds those and any warning'
  cpuburst_baseline_file:
    meaning: 'For `validate`: the `cpuburst_json_file` of a run on the main branch'
  cpuburst_markdown_file:
    meaning: 'For `validate`: a file that gets the report as Markdown, also when the run finds mistakes'
  cpuburst_drift_timeout:
    default: '`40`'
    meaning: 'For `status`: seconds that a node''s fault must last to count'
  cpuburst_pod:
    meaning: 'For `why`, `status` and `advise`: one pod, as `NAMESPACE/NAME`'
  cpuburst_namespace:
    meaning: 'For `status` and `advise`: one namespace'
  cpuburst_why_duration:
    default: '`5s`'
    meaning: 'For `why`: how long to watch the pod, from `5s` to `30m`'
  cpuburst_lending_only:
    default: '`false`'
    meaning: 'For `disable`: stop loans, and keep burst'
  cpuburst_brake_timeout:
    default: '`60`'
    meaning: 'For `disable` and `enable`: seconds after which a host that hangs is given up'
  cpuburst_advise_duration:
    default: '`60s`'
    meaning: 'For `advise`: how long to sample, from `5s` to `7d`'
  cpuburst_advise_action:
    default: '`sample` for up to `30m`, `start` for longer'
    meaning: 'For `advise`: `sample` waits for the result. `start`, `collect` and `cancel` are for sampling in the
      background'
  cpuburst_advise_output:
    default: '`cpuburst-advice-<UTC time>`'
    meaning: 'For `advise`: the folder on the controller that gets the results'
  cpuburst_advise_baseline:
    meaning: 'For `advise`: an earlier run''s `advice.json`, or its folder, to compare this run with. The file is
      checked before sampling begins'
  cpuburst_advise_exclude_namespaces:
    default: '`[kube-system]`'
    meaning: 'For `advise`: namespaces whose containers appear in the report, but get no rule'
  cpuburst_advise_runtime_endpoint:
    default: '`burst_runtime_endpoint`'
    meaning: 'For `advise`: the runtime''s CRI socket. Set it only if the socket is not found automatically'
  cpuburst_advise_root:
    default: '`/`'
    meaning: 'For `advise`: the folder on the node that holds `/sys`, `/proc` and `/run`, like the command''s option
      `--root`'

reasons:
  matched: Gets what its rule says
  annotation: Gets what its pod's annotation says
  excluded: Is in an excluded namespace
  no_rule: Matches no rule
  opted_out: Has a rule or annotation that gives it nothing
  no_limit: Has no CPU quota, so it is never throttled
  sandboxed_runtime: Runs in gVisor or Kata, where its limit is not in a host cgroup
  cgroup_not_found: Runs, but has no cgroup where kubelet and the runtimes put them
  no_kernel_burst: Should get burst, which this kernel lacks
  limit_unknown: Should get loans and no burst. Lending needs its limit, which the runtime (cri-dockerd) does not
    report
  disabled: Would get burst or loans, but the node was switched off with `cpuburst disable`

findings:
  write_failed: A cgroup could not be read or written, or we did not write it because the record could not be saved
  record_unsaved: The record, our file in `/run` of what we wrote, could not be saved, or `/run` is full
  record_lost: The record was lost, and a cgroup holds a value that may be ours
  flag_unsaved: '`disable` could not store its flag in `/var/lib/cpuburst`, so a reboot switches the node on again'
  pass_unfinished: Pods kept changing while the runtime was asked, so some were left to the next pass
  policy_broken: The policy file is broken, and the last good policy is in force
  last_good_unsaved: The policy could not be kept as the last good one
  no_kernel_burst: The policy asks for burst, and the kernel has none
  runtime_lists_no_pods: There are pod cgroups, but the runtime that we ask knows no pods
  runtime_slow: The runtime was too slow, so some pods wait for the next pass
  unknown_allocation_format: Kubelet's allocation file has a format that we do not know, so pods get burst only
    while the agent is on NRI
  no_resize_signal: Kubelet can resize pods, and nothing would tell us in time. Burst could block a downsize, so
    pods get none until the agent is on NRI
  raises_withheld: On cgroup v1, a raised quota could block a resize that kubelet does not announce, so no quota
    is raised. Top-ups still work
  resize_stuck: A pod's resize has not finished after two minutes, and the pod may not borrow until it has
  bad_annotation: A pod's annotation cannot be understood
  cgroup_not_found: A container matches the policy, but has no cgroup where we look
  wrong_pod_quota: A pod's quota does not fit the limits that kubelet has allocated to its containers
  wrong_container_quota: A container's quota is not the limit that kubelet has allocated, so it gets no loan
  scaling_needs_agent: The policy has a `max_quota` or a `startup_quota`, and the agent is not running
  top_ups_fail: Top-ups give a container nothing on this kernel. It has no start-up boost, and can borrow only
    if its `lend_by` is `auto` or `raise`
  nri_pending: The agent's NRI registration is holding up the node
  nri_deferred: The agent is not on NRI yet, because a container has a long grace period. It connects at the runtime's
    next start
  undo_unconfirmed: The node is disabled, but its record was lost and values of ours may be left
  node_unreadable: The node is disabled, and its policy or its runtime cannot be read

preflight:
  no_cpu_controller:
    is: A problem
    meaning: The kernel has no CPU controller for cgroups
  no_cfs_quota:
    is: A problem
    meaning: The kernel enforces no CPU limits
  no_kernel_burst:
    is: A problem, or a warning if the policy can lend by raises instead
    meaning: The kernel has no burst
  burst_switched_off:
    is: A problem
    meaning: The sysctl `kernel.sched_cfs_bw_burst_enabled` is 0
  no_systemd:
    is: A problem
    meaning: systemd is not running
  old_systemd:
    is: A problem
    meaning: systemd is too old
  runtime_unreachable:
    is: A problem
    meaning: There are pods, but the runtime does not answer
  runtime_hidden:
    is: A problem
    meaning: The units' sandbox hides the CRI socket
  path_hidden:
    is: A warning
    meaning: The sandbox hides kubelet's root folder or the NRI socket
  sched_ext:
    is: A warning
    meaning: A sched_ext scheduler runs every task, and may ignore quota and burst
  burst_reset_bug:
    is: A warning
    meaning: The kernel has the reset bug
  driver_mismatch:
    is: A warning
    meaning: Kubelet and the runtime use different cgroup drivers
  rival_agent:
    is: A warning
    meaning: Another agent that can write burst runs here
  unknown_allocation_format:
    is: A warning
    meaning: Kubelet's allocation file has a format that we do not know, so pods get burst only while the agent
      is on NRI
  no_resize_signal:
    is: A warning
    meaning: Kubelet can resize pods, and neither NRI nor its allocation file would announce that, so they get no
      burst

validate:
  invalid:
    is: A mistake
    meaning: A value that a role or the policy's check refuses
  team_file:
    is: A mistake
    meaning: A team's file that cannot be read, or that belongs to no team
  over_grant:
    is: Either
    meaning: A mistake if a team's rule asks for more than its grant, and a warning if a team can get around it,
      by annotations or by a rule of the platform that lends in every namespace
  unknown_variable:
    is: Either
    meaning: Nothing reads this variable. It is a mistake if it is a near miss of one of ours, such as `burst_agent_enable`
      or `cpuburst_pod_file`. `site` only warns
  reaches_no_host:
    is: A warning
    meaning: A file sets one of our variables, and Ansible reads it for no host. It is named after no group with hosts
      and no host, it lies beside your playbooks and not beside the inventory, or it is `all.yml` beside a folder `all/`
  defined_twice:
    is: A warning
    meaning: A host gets a variable from two places, and the winner is not a child group, a smaller group within
      the other, or the host's own variables
  other_inventory:
    is: A warning
    meaning: With several `-i`, the `group_vars` of one inventory reach the hosts of another
  no_effect:
    is: A warning
    meaning: A part of the policy does nothing, or not what it seems to
  matches_nothing:
    is: A warning
    meaning: A rule matches no container in the dump
  excluded:
    is: A warning
    meaning: A rule matches only in excluded namespaces
  shadowed:
    is: A warning
    meaning: Earlier rules take all the containers that a rule matches
  unreadable_pod:
    is: A warning
    meaning: A pod in the dump was left out
  no_namespace:
    is: A warning
    meaning: A manifest names no namespace, and `cpuburst_default_namespace` is not set
  unknown_node:
    is: A warning
    meaning: No host has the name or address of a node in the dump, so its pods count under several hosts' policies
  old_baseline:
    is: A warning
    meaning: The baseline was written by release 0.1.0, so no changes are shown

# A metric has the labels of every pattern that matches its name.
metric_labels:
  namespace_*: [pod_namespace]
  pod_*: [pod_namespace, pod_name]
  container_*: [pod_namespace, pod_name, container_name]
  build_info: [version]
  container_info: [rule, annotation, reason]
  container_starved: [cause, remedy]
  container_throttled: [cause]
  containers: [reason]
  findings: [code]
  mode: [mode]
  namespace_refused_seconds_total: [reason]
  policy_info: [hash]
