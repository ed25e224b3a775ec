---
scenario:
  name: autoscaled
  test_sequence:
    - create
    - converge
    - verify
