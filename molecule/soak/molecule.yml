---
scenario:
  name: soak
  # Other scenarios check that site is idempotent.
  test_sequence:
    - create
    - converge
    - verify
verifier:
  options:
    # Steps are printed as they happen.
    s: true
