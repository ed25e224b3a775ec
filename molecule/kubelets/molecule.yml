---
scenario:
  name: kubelets
  test_sequence:
    - create
    - converge
    - verify
