---
- name: Provision
  ansible.builtin.import_playbook: cpuburst.node.site
  vars:
    # Given, to show that nothing is restarted even so.
    containerd_nri_restart: true
    burst_policy:
      rules:
        - name: services
          match: {namespaces: prod}
