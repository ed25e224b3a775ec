---
namespace: cpuburst
name: node
version: 0.3.0
readme: README.md
authors:
  - The cpuburst maintainers
description: Ends needless CPU throttling on Kubernetes nodes with CFS burst, by policy
license:
  - Apache-2.0
tags:
  - linux
  - system
  - kubernetes
  - cgroups
  - performance
# `make dist` adds `repository`, which Galaxy requires.
build_ignore:
  - .*
  - "*.tar.gz"
  - CONTRIBUTING.md
  - Makefile
  - ansible.cfg
  - benchmarks
  - collections
  - dist
  - docs/*.json
  - docs/development
  - molecule
  # Galaxy refuses this name. It only serves to run the helper from a clone.
  - plugins/module_utils/cpuburst/__main__.py
  - pyproject.toml
  - tests
  - tools
  - uv.lock
