---
- name: Apply the policy and read it back from the kernel
  cpuburst.node.burst_status:
    verify: true
    bin_dir: "{{ burst_bin_dir }}"
    agent: "{{ _burst_runs_agent }}"
    timeout: "{{ burst_verify_timeout }}"
  register: burst_result

- name: Show the result
  ansible.builtin.debug:
    msg: "{{ burst_result.summary }}"
