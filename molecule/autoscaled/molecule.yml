---
scenario:
  name: autoscaled
  # The tests build the image themselves, and boot it.
  test_sequence:
    - create
    - verify
