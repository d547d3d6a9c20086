# Sourced by scripts that build in place: moves to a temporary copy of the checkout's sources.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar -c -C "$(dirname "${BASH_SOURCE[0]}")/.." --exclude='*.so' --exclude=__pycache__ \
    benchmarks csrc docs lssvm_fast tests conftest.py setup.py pyproject.toml README.md LICENSE |
    tar -x -C "$work"
cd "$work" || exit
