---
scenario:
  name: install
  # The tests run converge.yml themselves, before each installed copy provisions the node.
  test_sequence:
    - create
    - verify
