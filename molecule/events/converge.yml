---
- name: Provision
  ansible.builtin.import_playbook: cpuburst.node.site
  vars:
    cpuburst_manage_nri: false
    burst_kubeconfig: auto
    burst_events: true
    burst_policy:
      rules:
        - {name: shop, match: {namespaces: shop}}
      annotations: {namespaces: team}
