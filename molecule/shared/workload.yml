---
- name: Install the test workload on nodes that the lab did not boot
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Copy the load client
      ansible.builtin.copy:
        src: "{{ lab_workload_folder }}/workload"
        dest: "{{ lab_workload_program }}"
        mode: "0755"

    - name: Copy the image
      ansible.builtin.copy:
        src: "{{ lab_workload_folder }}/image.tar"
        dest: /root/cpuburst-workload.tar
        mode: "0600"

    - name: Import the image
      ansible.builtin.command: "{{ lab_import_command | default('ctr -n k8s.io images import') }} /root/cpuburst-workload.tar"
      changed_when: true
