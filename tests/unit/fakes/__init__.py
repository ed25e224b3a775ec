"""Stand-ins for what the helper talks to: a CRI server, an NRI runtime, a kernel and a whole node."""
