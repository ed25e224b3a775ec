---
galaxy_info:
  author: The cpuburst maintainers
  description: Enables NRI in the containerd that kubelet uses
  license: Apache-2.0
  min_ansible_version: "2.18"
  platforms:
    - name: GenericLinux
      versions: [all]
dependencies: []
