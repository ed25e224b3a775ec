---
- name: Run the role containerd_nri alone
  ansible.builtin.import_playbook: ../containerd/converge.yml
