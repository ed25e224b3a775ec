---
scenario:
  name: monitoring
  test_sequence:
    - create
    - prepare
    - converge
    - idempotence
    - verify
