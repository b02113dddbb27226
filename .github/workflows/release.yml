name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  packages:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: sudo apt-get update && sudo apt-get install -y rpm python3-venv
      - run: packaging/build
      - name: Check that the tag names this version
        run: test -f "dist/steadyd-${GITHUB_REF_NAME#v}-x86_64.tar.gz"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
