---
scenario:
  name: containerd2
  # The test runs converge.yml itself, to compare the node before and after.
  test_sequence:
    - create
    - verify
