name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  go:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: go run ./cmd/packmul info
      - run: go test ./...

  acl:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: actions/cache@v4
        with:
          path: ~/.cache/packmul/acl
          key: acl-${{ hashFiles('scripts/build-acl.sh', 'scripts/trim/*') }}
      - run: sudo apt-get update && sudo apt-get install -y build-essential scons cmake ninja-build
      - run: make build test-acl
      - run: make bench-arm >>"$GITHUB_STEP_SUMMARY"
