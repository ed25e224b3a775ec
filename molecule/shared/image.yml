---
- name: Give every node a container image
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Copy the image
      ansible.builtin.copy:
        src: "{{ lab_image_file }}"
        dest: /root/cpuburst-image.tar
        mode: "0600"

    - name: Import the image
      ansible.builtin.command: "{{ lab_import_command | default('ctr -n k8s.io images import') }} /root/cpuburst-image.tar"
      changed_when: true
