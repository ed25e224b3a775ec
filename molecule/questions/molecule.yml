---
scenario:
  name: questions
  test_sequence:
    - create
    - converge
    - verify
