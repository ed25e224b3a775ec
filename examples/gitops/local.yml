---
- name: Provision this node
  ansible.builtin.import_playbook: cpuburst.node.site
