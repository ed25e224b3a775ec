"""The helper that runs on each node."""

VERSION = "0.3.0"
