---
groups:
  - name: cpuburst
    rules:
      - alert: CpuburstStale
        expr: time() - cpuburst_last_success_timestamp_seconds > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No pass has succeeded on {{ $labels.instance }} for over 5 minutes
          description: New containers may have no burst. On the node, run `cpuburst status` and `journalctl -t cpuburst`.

      - alert: CpuburstPolicyInvalid
        expr: cpuburst_policy_valid == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The policy file on {{ $labels.instance }} is broken or missing
          description: The last good policy, if there is one, stays in force. `cpuburst validate` names the mistake.

      - alert: CpuburstWritesFailing
        expr: cpuburst_write_failures > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Writes to {{ $value }} cgroups keep failing on {{ $labels.instance }}
          description: "`cpuburst status` on the node names each cgroup and the cause."

      - alert: CpuburstAgentDown
        expr: cpuburst_agent_running == 0 and cpuburst_agent_expected == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The agent is not running on {{ $labels.instance }}
          description: Nothing is lent, and new containers get their burst late. See `systemctl status cpuburst-agent`.

      - alert: CpuburstNriDisconnected
        expr: cpuburst_nri_connected == 0 and cpuburst_nri_expected == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The agent on {{ $labels.instance }} should be connected to NRI, and is not
          description: New containers get their burst late. `cpuburst status` on the node says why. See docs/nodes.md.

      - alert: CpuburstNriRegistrationPending
        expr: cpuburst_nri_registration_pending == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: No container can start, stop or be resized on {{ $labels.instance }}
          description: The runtime waits for a container to stop before it registers our NRI plugin. See docs/troubleshooting.md.

      - alert: CpuburstWithheld
        expr: cpuburst_findings{code=~"no_resize_signal|raises_withheld"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Containers on {{ $labels.instance }} get less than the policy says, so that no resize is blocked
          description: Nothing on the node announces a resize in time. `cpuburst status` there says what to change.

      - alert: CpuburstRivalWriter
        expr: cpuburst_contested_pods > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Something else keeps rewriting burst on {{ $labels.instance }}
          description: Switch off CPU burst in the other agent. The playbook cpuburst.node.survey names those it knows.

      # Nodes that are meant to differ need a target label policy_group; without one, all of a job are compared.
      - alert: CpuburstPolicySkew
        expr: count by (job, policy_group) (count by (job, policy_group, hash) (cpuburst_policy_info)) > 1
        for: 2h
        labels:
          severity: info
        annotations:
          summary: Nodes that should agree have had {{ $value }} different policies for 2 hours
          description: A rollout has stopped half way. The playbook cpuburst.node.status shows each node's policy.

      # In place of CPUThrottlingHigh, which also fires for a container whose throttling costs it little.
      # The cause is no label of the alert, so that it stays one alert when the cause changes.
      - alert: CpuburstContainerStarved
        expr: count_over_time((max without (cause, remedy) (cpuburst_container_starved))[15m:30s]) >= 20
        labels:
          severity: warning
        annotations:
          summary: >-
            Throttling has starved {{ $labels.container_name }} in {{ $labels.pod_namespace }}/{{ $labels.pod_name }}
            of CPU for 10 of the last 15 minutes
          description: >-
            {{ $series := printf "cpuburst_container_starved{instance=%q,pod_namespace=%q,pod_name=%q,container_name=%q}"
            $labels.instance $labels.pod_namespace $labels.pod_name $labels.container_name -}}
            {{ range printf "topk(1, count_over_time(%s[15m]))" $series | query -}}
            {{ .Labels.remedy }}. The cause is {{ .Labels.cause }}.
            {{- end }}

      # A pod that borrows much gets more than its limit, and so is not the one that loans hurt.
      - alert: CpuburstNeighbourWaiting
        expr: >-
          rate(cpuburst_pod_cpu_wait_seconds_total[5m]) > 0.05
          and ignoring (pod_namespace, pod_name)
          sum without (pod_namespace) (rate(cpuburst_namespace_borrowed_cpu_seconds_total[5m])) > 0.25
          unless rate(cpuburst_pod_borrowed_cpu_seconds_total[5m]) > 0.1
        for: 15m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.pod_namespace }}/{{ $labels.pod_name }} waits for a CPU {{ $value | humanizePercentage }}
            of the time, while {{ $labels.instance }} lends CPU to other pods
          description: >-
            {{ range printf "topk(1, rate(cpuburst_pod_borrowed_cpu_seconds_total{instance=%q}[5m]))" $labels.instance | query -}}
            {{ .Labels.pod_namespace }}/{{ .Labels.pod_name }} borrows most, {{ printf "%.1f" .Value }} CPUs.
            {{ end -}}
            Raise the waiting pod's CPU request, or lower the borrowers' max_quota or the policy's sustained_ceiling.
