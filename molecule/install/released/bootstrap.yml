---
- name: Make nodes pull their own configuration
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Check that ansible-pull and git are installed
      ansible.builtin.shell: command -v ansible-pull && command -v git
      changed_when: false

    - name: Name the repository
      ansible.builtin.copy:
        dest: /etc/default/ansible-pull
        content: |
          REPOSITORY={{ pull_repository }}
          BRANCH={{ pull_branch | default('main') }}
        mode: "0600"

    - name: Install the units
      ansible.builtin.copy:
        src: "{{ item }}"
        dest: /etc/systemd/system/
        mode: "0644"
      loop: [ansible-pull.service, ansible-pull.timer]
      register: pull_units

    - name: Start the timer
      ansible.builtin.systemd_service:
        name: ansible-pull.timer
        enabled: true
        state: started
        # A reload can take GPUs away from running containers.
        daemon_reload: "{{ pull_units is changed }}"
