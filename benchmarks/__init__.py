"""The measurements behind docs/performance.md. `python -m benchmarks --help` says how to run them."""
