---
- name: Run the role containerd_nri alone
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Run the role and show its fact, also after a failure
      block:
        - name: Run the role
          ansible.builtin.import_role:
            name: cpuburst.node.containerd_nri
      always:
        - name: Show the fact
          ansible.builtin.debug:
            msg: "status={{ containerd_nri_status.state }}/{{ containerd_nri_status.cause }}"
