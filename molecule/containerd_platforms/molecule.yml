---
scenario:
  name: containerd_platforms
  # The tests run converge.yml themselves, as each needs other variables and reads the outcome.
  test_sequence:
    - create
    - verify
