---
- name: Check the policy
  ansible.builtin.import_tasks: validate.yml
  when: burst_state == 'present'
  tags: [burst]

- name: Check the node
  ansible.builtin.import_role:
    name: cpuburst.node.burst_preflight
  when: burst_state == 'present' and burst_start | bool
  tags: [burst]

- name: Provision the node
  when:
    - burst_state == 'present'
    - not burst_start | bool or ansible_facts.burst_preflight.verdict != 'unsupported'
  tags: [burst]
  block:
    - name: Install
      ansible.builtin.import_tasks: install.yml

    - name: Apply the policy and read it back
      ansible.builtin.import_tasks: verify.yml
      when: burst_start | bool

- name: Undo and remove
  ansible.builtin.import_tasks: absent.yml
  when: burst_state == 'absent'
  tags: [burst]
