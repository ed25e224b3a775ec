---
scenario:
  name: scaling
