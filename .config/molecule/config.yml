---
# The base of every scenario. The lab boots and stops guests, so that scenarios can share them.
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  cfg:
    defaults:
      callback_result_format: yaml
      interpreter_python: auto_silent
    connection:
      pipelining: true
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
  executor:
    args:
      ansible_playbook:
        - --inventory=${LAB_INVENTORY}
  playbooks:
    create: ../shared/create.yml
scenario:
  test_sequence:
    - create
    - converge
    - idempotence
    - verify
verifier:
  name: testinfra
  directory: ${MOLECULE_SCENARIO_DIRECTORY}
  options:
    v: true
    durations: "10"
