---
galaxy_info:
  author: The cpuburst maintainers
  description: Gives matching containers on a Kubernetes node CPU burst
  license: Apache-2.0
  min_ansible_version: "2.18"
  platforms:
    - name: GenericLinux
      versions: [all]
dependencies: []
