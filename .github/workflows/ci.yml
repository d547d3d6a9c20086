name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tests:
    name: Tests, linters and sanitizers
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: .ci/run

  core:
    name: The C core on other compilers and CPUs
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - run: >
          sudo apt-get update && sudo apt-get install --yes clang gcc-aarch64-linux-gnu
          libc6-dev-arm64-cross qemu-user musl-tools gcc-mingw-w64-x86-64-win32 clang-tools-19
          wine wine64
      - run: scripts/check_core.sh

  sdist:
    name: The sdist, at the dependencies' lower bounds
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: astral-sh/setup-uv@v7
      - run: scripts/check_wheel.sh lowest git
        env:
          WORK: ${{ runner.temp }}/check
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: ${{ runner.temp }}/check/dist/*.tar.gz

  wheels:
    name: Wheels on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: pipx run "cibuildwheel>=4.4"
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
