---
galaxy_info:
  author: The cpuburst maintainers
  description: Makes a Kubernetes node pull its burst policy from git
  license: Apache-2.0
  min_ansible_version: "2.18"
  platforms:
    - name: GenericLinux
      versions: [all]
dependencies: []
