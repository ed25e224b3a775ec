---
scenario:
  name: install
  # The tests provision the bare node themselves, each in its own way.
  test_sequence:
    - create
    - converge
    - verify
