---
- name: Provision
  ansible.builtin.import_playbook: cpuburst.node.site
  vars:
    cpuburst_manage_nri: false
    burst_kubeconfig: auto
    burst_policy:
      rules:
        - {name: shop, match: {namespaces: shop}}
      annotations: {namespaces: team}
    # The test switches Events on once its pods run, as a node starts with an allowance of only three.
    burst_events: "{{ lab_events | default(false) }}"
