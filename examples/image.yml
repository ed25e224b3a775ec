---
- name: Put cpuburst into a node image
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Install and enable the units, and start nothing
      ansible.builtin.import_role:
        name: cpuburst.node.burst
      vars:
        burst_start: false

    - name: Enable NRI in containerd's config
      cpuburst.node.containerd_nri_config:
        path: /etc/containerd/config.toml
