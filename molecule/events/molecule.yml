---
scenario:
  name: events
  test_sequence:
    - create
    - converge
    - verify
