---
scenario:
  name: burst
