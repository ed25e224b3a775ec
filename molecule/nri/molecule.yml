---
scenario:
  name: nri
