---
scenario:
  name: unsupported
