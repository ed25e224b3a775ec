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

- name: Give them the workload's image
  ansible.builtin.import_playbook: image.yml
  vars:
    lab_image_file: "{{ lab_workload_folder }}/image.tar"
