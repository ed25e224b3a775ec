"""Real Kubernetes nodes in QEMU guests, for the Molecule scenarios and the demo."""
