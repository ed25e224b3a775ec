---
- name: Provision the node
  when: burst_state == 'present'
  tags: [burst]
  block:
    - name: Check the policy
      ansible.builtin.import_tasks: validate.yml

    - name: Check the node
      ansible.builtin.import_role:
        name: cpuburst.node.burst_preflight
      when: burst_start | bool

    - name: Install, apply and read back
      ansible.builtin.import_tasks: present.yml
      when: not burst_start | bool or ansible_facts.burst_preflight.verdict != 'unsupported'

- name: Undo and remove
  ansible.builtin.import_tasks: absent.yml
  when: burst_state == 'absent'
  tags: [burst]
