---
scenario:
  name: advise
  # The test runs the playbooks itself, as the second depends on what the first one wrote.
  test_sequence:
    - create
    - converge
    - verify
