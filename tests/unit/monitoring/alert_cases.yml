---
rule_files:
  - ../../../monitoring/alerts.yml
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'cpuburst_last_success_timestamp_seconds{instance="good"}', values: 0+60x200}
      - {series: 'cpuburst_policy_valid{instance="good"}', values: 1+0x200}
      - {series: 'cpuburst_write_failures{instance="good"}', values: 0 1 1 0+0x197}
      - {series: 'cpuburst_contested_pods{instance="good"}', values: 0+0x200}
      - {series: 'cpuburst_nri_registration_pending{instance="good"}', values: 0 1 0+0x198}
      - {series: 'cpuburst_nri_registration_pending{instance="bad"}', values: 0+0x9 1+0x190}
      - {series: 'cpuburst_last_success_timestamp_seconds{instance="bad"}', values: 0+0x200}
      - {series: 'cpuburst_policy_valid{instance="bad"}', values: 0+0x200}
      - {series: 'cpuburst_write_failures{instance="bad"}', values: 2+0x200}
      - {series: 'cpuburst_contested_pods{instance="bad"}', values: 1+0x200}
      - {series: 'cpuburst_agent_expected{instance="good"}', values: 1+0x200}
      - {series: 'cpuburst_agent_running{instance="good"}', values: 1 0 0 1+0x197}
      - {series: 'cpuburst_agent_expected{instance="without"}', values: 0+0x200}
      - {series: 'cpuburst_agent_running{instance="without"}', values: 0+0x200}
      - {series: 'cpuburst_agent_expected{instance="bad"}', values: 1+0x200}
      - {series: 'cpuburst_agent_running{instance="bad"}', values: 0+0x200}
      - {series: 'cpuburst_nri_expected{instance="good"}', values: 1+0x200}
      - {series: 'cpuburst_nri_connected{instance="good"}', values: 1 0 0 1+0x197}
      - {series: 'cpuburst_nri_expected{instance="without"}', values: 0+0x200}
      - {series: 'cpuburst_nri_connected{instance="without"}', values: 0+0x200}
      - {series: 'cpuburst_nri_expected{instance="bad"}', values: 1+0x200}
      - {series: 'cpuburst_nri_connected{instance="bad"}', values: 0+0x200}
      - {series: 'cpuburst_findings{instance="good",code="bad_annotation"}', values: 1+0x200}
      - {series: 'cpuburst_findings{instance="bad",code="no_resize_signal"}', values: 1+0x200}
      - {series: 'cpuburst_policy_info{instance="canary",policy_group="canary",hash="c"}', values: 1+0x200}
      - {series: 'cpuburst_policy_info{instance="good",policy_group="prod",hash="a"}', values: 1+0x200}
      - {series: 'cpuburst_policy_info{instance="bad",policy_group="prod",hash="b"}', values: 1+0x200}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="CpuburstStale",instance="bad"}', value: 1}
          - {labels: '{alertname="CpuburstPolicyInvalid",instance="bad"}', value: 1}
          - {labels: '{alertname="CpuburstWritesFailing",instance="bad"}', value: 1}
          - {labels: '{alertname="CpuburstNriRegistrationPending",instance="bad"}', value: 1}
          - {labels: '{alertname="CpuburstAgentDown",instance="bad"}', value: 1}
          - {labels: '{alertname="CpuburstNriDisconnected",instance="bad"}', value: 1}
          - {labels: '{alertname="CpuburstWithheld",instance="bad"}', value: 1}
          - {labels: '{alertname="CpuburstRivalWriter",instance="bad"}', value: 1}
      - expr: count by (policy_group) (ALERTS{alertname="CpuburstPolicySkew",alertstate="firing"})
        eval_time: 125m
        exp_samples:
          - {labels: '{policy_group="prod"}', value: 1}
