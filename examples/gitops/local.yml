---
- name: Check the inventory
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Refuse an empty one, on which a pull would pass and do nothing
      ansible.builtin.assert:
        that: groups['all'] | length > 0
        fail_msg: The inventory is missing, empty or cannot be parsed.
        quiet: true

- name: Provision this node
  ansible.builtin.import_playbook: cpuburst.node.site
