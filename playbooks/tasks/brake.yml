---
# A host that is dead, hangs or fails holds up no other, and is named in the report.
- name: Set the brake to {{ _cpuburst_brake_state }}
  cpuburst.node.burst_brake:
    state: "{{ _cpuburst_brake_state }}"
    lending_only: "{{ cpuburst_lending_only | default(omit) }}"
    bin_dir: "{{ burst_bin_dir | default(omit) }}"
  become: true
  timeout: "{{ cpuburst_brake_timeout | default(60) }}"
  register: cpuburst_brake_result
  ignore_errors: true
  ignore_unreachable: true

- name: Sum up, and fail if a host was not reached  # noqa: run-once[task]
  cpuburst.node.burst_fleet_report:
    kind: brake
    json_file: "{{ cpuburst_json_file | default(omit) }}"
  run_once: true
