---
# Copy this folder and name your nodes. Then try the canary first:
#   ansible-playbook -i inventories/mine cpuburst.node.site -e cpuburst_hosts=canary --check --diff
all:
  vars:
    ansible_user: admin  # Any user who may sudo.
  children:
    canary:
      hosts:
        node-01.example.com:
    production:
      hosts:
        node-[02:20].example.com:
