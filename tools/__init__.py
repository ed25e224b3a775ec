"""What maintainers run to make a release: `make dist` and `make reference`."""
