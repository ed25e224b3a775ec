---
- name: Provision a canary
  ansible.builtin.import_playbook: cpuburst.node.site
  vars:
    burst_mode: report
    burst_metrics_dir: /var/lib/textfiles
    burst_policy:
      rules:
        - name: prod
          match: {namespaces: prod}
