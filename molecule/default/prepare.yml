---
- name: Give the node two traits that Debian lacks
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Make a textfile folder for a node_exporter that runs in a container, as a user without an account
      ansible.builtin.file:
        path: /var/lib/lab-metrics
        state: directory
        owner: "54321"
        group: "54321"
        mode: "0700"

    - name: Make sudo's folder, as the lab's own guests have no sudo
      ansible.builtin.file:
        path: /etc/sudoers.d
        state: directory
        mode: "0750"

    - name: Keep /usr/local/bin off sudo's path, as RHEL does
      ansible.builtin.copy:
        content: "Defaults secure_path=/sbin:/bin:/usr/sbin:/usr/bin\n"
        dest: /etc/sudoers.d/lab
        mode: "0440"
