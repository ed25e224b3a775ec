---
scenario:
  name: gitops
  # The tests run converge.yml themselves, once the repository is there.
  test_sequence:
    - create
    - verify
