---
- name: Check that the inventory is whole  # noqa: run-once[task]
  cpuburst.node.burst_fleet_report:
    kind: inventory
  run_once: true
  tags: [always]
