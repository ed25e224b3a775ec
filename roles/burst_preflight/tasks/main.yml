---
- name: Examine the node
  cpuburst.node.burst_facts:
    policy: "{{ burst_preflight_policy | default(omit, true) }}"
    runtime_endpoint: "{{ burst_preflight_runtime_endpoint }}"
    nri: "{{ omit if burst_preflight_nri == '' else burst_preflight_nri }}"
    nri_socket: "{{ burst_preflight_nri_socket }}"
  tags: [burst_preflight]

- name: Refuse an unsupported node
  ansible.builtin.fail:
    msg: >-
      {{ ansible_facts.burst_preflight.summary }}
      To go on without such nodes, set burst_preflight_unsupported to skip.
  when:
    - ansible_facts.burst_preflight.verdict == 'unsupported'
    - burst_preflight_unsupported == 'fail'
  tags: [burst_preflight]

- name: Show the verdict
  ansible.builtin.debug:
    msg: "{{ ansible_facts.burst_preflight.verdict }}: {{ ansible_facts.burst_preflight.summary }}"
  tags: [burst_preflight]
