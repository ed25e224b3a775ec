---
scenario:
  name: basics
  test_sequence:
    - create
    - converge
    - verify
