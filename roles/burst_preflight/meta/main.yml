---
galaxy_info:
  author: The cpuburst maintainers
  description: Finds out whether a Kubernetes node can do what a burst policy asks
  license: Apache-2.0
  min_ansible_version: "2.18"
  platforms:
    - name: GenericLinux
      versions: [all]
dependencies: []
