---
- name: Put cpuburst into a node image
  hosts: all
  gather_facts: false
  become: true
  roles:
    - cpuburst.node.burst_image
