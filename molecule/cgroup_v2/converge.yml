---
- name: Run the playbook
  ansible.builtin.import_playbook: ../../playbooks/cgroup_v2.yml
