---
- name: Install the helper, its policy and its units
  cpuburst.node.burst_install:
    bin_dir: "{{ burst_bin_dir }}"
    policy: "{{ burst_policy if burst_policy_manage | bool else omit }}"
    kubeconfig: "{{ burst_kubeconfig }}"
    settings:
      runtime_endpoint: "{{ burst_runtime_endpoint }}"
      nri_socket: "{{ burst_nri_socket }}"
      node_name: "{{ burst_node_name }}"
      kubelet_root: "{{ ansible_facts.burst_preflight.kubelet.root_dir }}"
      cgroup_root: "{{ ansible_facts.burst_preflight.kubelet.cgroup_root }}"
    units:
      cpuburst.service: "{{ lookup('ansible.builtin.template', 'cpuburst.service.j2') }}"
      cpuburst.path: "{{ lookup('ansible.builtin.template', 'cpuburst.path.j2') }}"
      cpuburst.timer: "{{ lookup('ansible.builtin.template', 'cpuburst.timer.j2') }}"
      cpuburst-agent.service: >-
        {{ lookup('ansible.builtin.template', 'cpuburst-agent.service.j2') if burst_agent_enabled | bool else omit }}

- name: Apply the policy and read it back from the kernel
  cpuburst.node.burst_verify:
    agent: "{{ burst_agent_enabled }}"
    timeout: "{{ burst_verify_timeout }}"
  register: burst_result
  when: not ansible_check_mode

- name: Show the result
  ansible.builtin.debug:
    msg: "{{ burst_result.summary }}"
  when: not ansible_check_mode
