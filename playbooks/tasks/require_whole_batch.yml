---
# max_fail_percentage does not count a host that stops answering, which is the worst way for one to fail.
- name: Stop the rollout if a host has dropped out
  ansible.builtin.fail:
    msg: >-
      The rollout stops here, as these hosts failed or do not answer:
      {{ ansible_play_hosts_all | difference(ansible_play_hosts) | join(', ') }}.
      Mend them, or leave them out with --limit.
  when: ansible_play_hosts | length < ansible_play_hosts_all | length
  tags: [always]
