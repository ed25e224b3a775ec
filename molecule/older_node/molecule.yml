---
scenario:
  name: older_node
  # The tests run converge.yml themselves, as they read what it prints.
  test_sequence:
    - create
    - verify
