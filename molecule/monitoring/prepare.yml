---
- name: Make a textfile folder that only node_exporter's user may write
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Make the folder
      ansible.builtin.file:
        path: /var/lib/textfiles
        state: directory
        owner: nobody
        mode: "0755"
