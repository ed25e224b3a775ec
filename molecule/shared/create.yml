---
- name: Check that there are machines to test
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Refuse an empty inventory, on which every play would pass
      ansible.builtin.assert:
        that: groups['all'] | length > 0
        fail_msg: The inventory names no host. Run scenarios with `make test`, or `make up scenario`.
        quiet: true
