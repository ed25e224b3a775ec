---
- name: Run node_exporter as the textfile folder's owner
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Copy it
      ansible.builtin.copy:
        src: "{{ program }}"
        dest: /usr/local/bin/lab-exporter
        mode: "0755"

    - name: Start it
      ansible.builtin.command: >-
        systemd-run --unit=lab-exporter --uid=nobody /usr/local/bin/lab-exporter
        --web.listen-address=127.0.0.1:9100 --collector.disable-defaults
        --collector.textfile --collector.textfile.directory=/var/lib/textfiles
      changed_when: true
