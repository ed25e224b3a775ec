---
scenario:
  name: upgrade
  # The tests run each release's playbooks themselves.
  test_sequence:
    - create
    - verify
