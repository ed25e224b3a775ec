---
galaxy_info:
  author: The cpuburst maintainers
  description: Moves a node to cgroup v2
  license: Apache-2.0
  min_ansible_version: "2.18"
  platforms:
    - name: GenericLinux
      versions: [all]
dependencies: []
