# The quick checks. .ci/run adds cargo-deny and the system tests.
name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  CARGO_INCREMENTAL: "0"
  # Fixed, because a new clippy brings new warnings.
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  quick:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: .ci/lint
      - run: cargo test --locked --workspace
      - run: python/tests/run
