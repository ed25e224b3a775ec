---
# Without the agent, as the path unit and the timer must be a whole product by themselves.
- name: Provision
  ansible.builtin.import_playbook: cpuburst.node.site
  vars:
    burst_agent_enabled: false
    burst_policy:
      rules:
        - name: sidecars
          match: {containers: proxy}
          burst: 0
        - name: half
          match: {labels: burst=half}
          burst: 50%
        - name: prod
          match: {namespaces: [prod, kube-system]}
