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
build_ignore:
  - .*
  - "*.tar.gz"
  - Makefile
  - ansible.cfg
  - benchmarks
  - collections
  - molecule
  - pyproject.toml
  - tests/install
  - tests/unit
  - uv.lock
