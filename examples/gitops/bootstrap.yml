---
- name: Make running nodes pull their own configuration
  hosts: all
  gather_facts: false
  become: true
  roles:
    - cpuburst.node.burst_pull
