---
scenario:
  name: jvm
