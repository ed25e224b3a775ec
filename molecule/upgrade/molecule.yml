---
scenario:
  name: upgrade
  test_sequence:
    - create
    - converge
    - verify
