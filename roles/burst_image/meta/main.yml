---
galaxy_info:
  author: The cpuburst maintainers
  description: Puts CPU burst into a Kubernetes node image
  license: Apache-2.0
  min_ansible_version: "2.18"
  platforms:
    - name: GenericLinux
      versions: [all]
dependencies: []
