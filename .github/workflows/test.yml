---
name: Test and build

"on":
  push:
    branches: [main]
    tags: ["*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          # Some tests compare with earlier releases.
          fetch-depth: 0
          persist-credentials: false
      - name: Let the guest use KVM
        run: if [ -e /dev/kvm ]; then sudo chmod 0666 /dev/kvm; fi
      - run: make test

  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check the workflows, ours and the example
        run: >-
          go run github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
          .github/workflows/*.yml examples/*/.github/workflows/*.yml
      - run: make dist
      - name: Check that Galaxy would accept it
        run: .cache/uv/bin/uv run --no-project --isolated --with galaxy-importer python -m galaxy_importer.main dist/*.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: collection
          path: dist/*.tar.gz
          if-no-files-found: error
