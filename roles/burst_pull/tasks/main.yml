---
- name: Check the interval
  ansible.builtin.fail:
    msg: "burst_pull_interval: must be at least 60 seconds"
  when: burst_pull_interval | int < 60
  tags: [burst_pull]

- name: Install or remove the timer that pulls
  cpuburst.node.burst_pull_units:
    state: "{{ burst_pull_state }}"
    # /etc/default/cpuburst-pull
    repository: "{{ burst_pull_repository }}"
    branch: "{{ burst_pull_branch }}"
    command: "{{ burst_pull_command }}"
    # /etc/systemd/system
    service: "{{ lookup('ansible.builtin.template', 'cpuburst-pull.service.j2') }}"
    timer: "{{ lookup('ansible.builtin.template', 'cpuburst-pull.timer.j2') }}"
    start: "{{ burst_pull_start }}"
  tags: [burst_pull]
