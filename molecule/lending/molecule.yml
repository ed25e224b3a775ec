---
scenario:
  name: lending
