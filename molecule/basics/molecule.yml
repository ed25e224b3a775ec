---
scenario:
  name: basics
  test_sequence:
    - create
    - prepare
    - converge
    - verify
