---
scenario:
  name: events
