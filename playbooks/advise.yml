---
- name: Find who needs burst, a loan of CPU or another limit
  hosts: "{{ lookup('cpuburst.node.hosts', cpuburst_hosts | default('all')) }}"
  gather_facts: false
  become: true
  strategy: linear
  # Sampling changes nothing, and background tasks cannot run in check mode.
  check_mode: false
  vars:
    _cpuburst_advise_action: "{{ _cpuburst_advise_checked.settings.action }}"
    _cpuburst_advise_endpoint: "{{ cpuburst_advise_runtime_endpoint | default(burst_runtime_endpoint) | default('') }}"
  tasks:
    - name: Check the inventory
      ansible.builtin.import_tasks: tasks/check_inventory.yml

    - name: Check the settings  # noqa: run-once[task]
      cpuburst.node.advise_settings:
        action: "{{ cpuburst_advise_action | default(omit) }}"
        duration: "{{ cpuburst_advise_duration | default(omit) }}"
        output: "{{ cpuburst_advise_output | default(omit) }}"
        baseline: "{{ cpuburst_advise_baseline | default(omit) }}"
        exclude_namespaces: "{{ cpuburst_advise_exclude_namespaces | default(omit) }}"
        namespace: "{{ cpuburst_namespace | default(omit) }}"
        pod: "{{ cpuburst_pod | default(omit) }}"
      register: _cpuburst_advise_checked
      run_once: true

    - name: Leave the nodes sampling by themselves
      when: _cpuburst_advise_action == 'start'
      block:
        - name: Start cpuburst-advise.service
          cpuburst.node.advise_background:
            state: started
            seconds: "{{ _cpuburst_advise_checked.settings.seconds }}"
            namespace: "{{ _cpuburst_advise_checked.settings.namespace }}"
            pod: "{{ _cpuburst_advise_checked.settings.pod }}"
            runtime_endpoint: "{{ _cpuburst_advise_endpoint }}"
            root: "{{ cpuburst_advise_root | default(omit) }}"
          check_mode: "{{ ansible_check_mode }}"

        - name: Say what comes next  # noqa: run-once[task]
          ansible.builtin.debug:
            msg: "{{ _cpuburst_advise_checked.settings.next_steps }}"
          run_once: true
          when: not ansible_check_mode

    # A host that fails is a row in the report.
    - name: Read what the nodes have sampled by themselves  # noqa: ignore-errors
      cpuburst.node.advise_background:
        state: read
        root: "{{ cpuburst_advise_root | default(omit) }}"
      register: _cpuburst_advise_saved
      ignore_unreachable: true
      ignore_errors: true
      when: _cpuburst_advise_action == 'collect'

    - name: Sample all nodes at once  # noqa: ignore-errors
      when: _cpuburst_advise_action == 'sample'
      ignore_unreachable: true
      ignore_errors: true
      block:
        - name: Make a private folder for the result
          ansible.builtin.tempfile:
            state: directory
            # In memory, so that even an interrupted run leaves nothing on disk.
            path: "{{ cpuburst_advise_root | default('') }}/run"
            prefix: cpuburst-advise-
          register: _cpuburst_advise_scratch
          changed_when: false

        - name: Start sampling in the background, which frees the fork for the next node
          cpuburst.node.advise_sample:
            duration: "{{ _cpuburst_advise_checked.settings.seconds }}s"
            namespace: "{{ _cpuburst_advise_checked.settings.namespace }}"
            pod: "{{ _cpuburst_advise_checked.settings.pod }}"
            runtime_endpoint: "{{ _cpuburst_advise_endpoint }}"
            root: "{{ cpuburst_advise_root | default(omit) }}"
          async: "{{ _cpuburst_advise_checked.settings.seconds + 300 }}"
          poll: 0
          vars:
            ansible_async_dir: "{{ _cpuburst_advise_scratch.path }}"
          register: _cpuburst_advise_job
          changed_when: false
          when: _cpuburst_advise_scratch.path is defined

        - name: Wait while the nodes sample
          ansible.builtin.pause:
            seconds: "{{ _cpuburst_advise_checked.settings.seconds }}"

        - name: Collect the sample
          ansible.builtin.async_status:
            jid: "{{ _cpuburst_advise_job.ansible_job_id }}"
          vars:
            ansible_async_dir: "{{ _cpuburst_advise_scratch.path }}"
          register: _cpuburst_advise_result
          until: _cpuburst_advise_result.finished | default(true) | bool
          retries: 100
          delay: 3
          when: _cpuburst_advise_job.ansible_job_id is defined

        - name: Remove the folder
          ansible.builtin.file:
            path: "{{ _cpuburst_advise_scratch.path }}"
            state: absent
          changed_when: false
          when: _cpuburst_advise_scratch.path is defined

    - name: Write the policy and the report  # noqa: run-once[task]
      cpuburst.node.advise_report:
        settings: "{{ _cpuburst_advise_checked.settings }}"
        hosts: "{{ ansible_play_hosts_all }}"
        registered: [_cpuburst_advise_saved, _cpuburst_advise_scratch, _cpuburst_advise_job, _cpuburst_advise_result]
      register: cpuburst_advise_report
      run_once: true
      when: _cpuburst_advise_action in ['sample', 'collect']

    - name: Remove cpuburst-advise.service and its sample
      cpuburst.node.advise_background:
        state: absent
        root: "{{ cpuburst_advise_root | default(omit) }}"
      check_mode: "{{ ansible_check_mode }}"
      when: >-
        _cpuburst_advise_action == 'cancel'
        or (_cpuburst_advise_action == 'collect' and cpuburst_advise_report.is_complete)

    - name: Sum up  # noqa: run-once[task]
      ansible.builtin.debug:
        var: cpuburst_advise_report.summary
      run_once: true
      when: _cpuburst_advise_action in ['sample', 'collect']
