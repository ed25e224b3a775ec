---
scenario:
  name: brake
  # Other scenarios check that site is idempotent.
  test_sequence:
    - create
    - converge
    - verify
