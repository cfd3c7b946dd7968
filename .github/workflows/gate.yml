# The gate in shards. Make the last job, "verdict", the required check.
name: gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: gate-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  tools:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/ginproof/tools
          key: ginproof-tools-${{ github.sha }}
          restore-keys: ginproof-tools-
      - run: cargo install --locked --path cli --root dist
      - run: dist/bin/ginproof doctor --install
      - uses: actions/upload-artifact@v4
        with:
          name: ginproof
          path: dist/bin/ginproof
          overwrite: true

  shard:
    needs: tools
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache/restore@v4
        with:
          path: ~/.cache/ginproof/tools
          key: ginproof-tools-${{ github.sha }}
      - uses: actions/download-artifact@v4
        with:
          name: ginproof
          path: dist
      - run: chmod +x dist/ginproof && dist/ginproof doctor --install
      # To judge only a pull request's own lines, check out with fetch-depth: 0
      # and add --base "origin/$GITHUB_BASE_REF".
      - name: Run one shard
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        # Status 1 means findings, which the merge reports.
        run: dist/ginproof gate --shard "$SHARD" || test $? -eq 1
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: target/ginproof/results.json
          if-no-files-found: error
          overwrite: true

  verdict:
    needs: shard
    # GitHub counts a skipped check as passed, so this runs, and fails, when a shard is lost.
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: ginproof
          path: dist
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - run: chmod +x dist/ginproof && dist/ginproof merge shards --out report
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: report
          overwrite: true
