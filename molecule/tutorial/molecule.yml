---
scenario:
  name: tutorial
  test_sequence:
    - create
    - converge
    - verify
