---
# burst_policy has no default, so that a misplaced vars file cannot strip a fleet of its burst.
burst_state: present
burst_mode: enforce
burst_policy_manage: true
burst_agent_enabled: true
burst_kubeconfig: ""
burst_events: false
burst_node_name: ""
burst_metrics_dir: ""
burst_runtime_endpoint: ""
burst_nri: auto
burst_nri_max_delay: 30
burst_nri_socket: /run/nri/nri.sock
burst_nri_plugin_dir: /opt/nri/plugins
burst_kubelet_root: ""
burst_raise_inotify_limit: true
burst_allow_daemon_reload: false
burst_start: true
burst_bin_dir: /usr/local/bin
burst_verify_timeout: 30
