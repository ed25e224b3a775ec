---
- name: Install the helper and the policy, and enable their units
  ansible.builtin.import_role:
    name: cpuburst.node.burst
  vars:
    burst_start: false

- name: Enable NRI in containerd's config
  cpuburst.node.containerd_nri_config:
    path: "{{ burst_image_containerd_config }}"
  when:
    - burst_image_containerd_config | length > 0
    - burst_state == 'present' and cpuburst_manage_nri | default(_burst_uses_nri) | bool

- name: Make the nodes pull their policy
  ansible.builtin.import_role:
    name: cpuburst.node.burst_pull
  vars:
    burst_pull_start: false
  when: burst_pull_repository | length > 0
