#!/usr/bin/env bash
# Builds one Linux wheel from the sdist of the last commit, repairs and audits it, and runs the
# checks named (by default, all):
#   newest   the tests and the examples, with the newest dependencies
#   lowest   the same at the lower bounds in pyproject.toml
#   git      the examples after `pip install git+file://...`
# Needs uv (https://docs.astral.sh/uv/). Set WORK to a directory to keep the wheel and the
# environments; a later run there rebuilds only if the commit has changed.
set -euo pipefail
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
commit=$(git -C "$repository" rev-parse HEAD)
version=$(<"$repository/.python-version")
if [[ -z ${WORK:-} ]]; then
    WORK=$(mktemp -d)
    trap 'rm -rf "$WORK"' EXIT
fi
mkdir -p "$WORK"
cd "$WORK"

if [[ ! -e audited-$commit ]]; then
    rm -rf checkout dist wheelhouse audited-*
    git clone --quiet "$repository" checkout
    # The sdist, then a wheel from it.
    uv build --python "$version" --out-dir dist checkout &>build.log || { cat build.log && exit 1; }
    uvx --quiet --with patchelf auditwheel repair --wheel-dir wheelhouse dist/*.whl
    uvx --quiet abi3audit --strict --summary wheelhouse/*.whl
    touch "audited-$commit"
fi

run_examples() {
    local example
    for example in checkout/examples/*.py; do
        cp "$example" "$check"
        (cd "$check" && MPLBACKEND=agg bin/python "${example##*/}" | tail -n 3)
    done
}

test_wheel() {
    local python=$PWD/$check/bin/python
    uv pip install --quiet --python "$python" --resolution "$1" -r checkout/pyproject.toml --extra test
    uv pip install --quiet --python "$python" --reinstall --no-deps wheelhouse/*.whl
    uv pip freeze --quiet --python "$python" | grep -E '^(numpy|scipy|scikit-learn|pandas|dask)==' | xargs
    run_examples
    (cd checkout && "$python" -m pytest --quiet)
}

(($#)) || set -- newest lowest git
for check; do
    echo "== $check"
    uv venv --quiet --allow-existing --python "$version" "$check"
    case $check in
    newest) test_wheel highest ;;
    lowest) test_wheel lowest-direct ;;
    git)
        uvx --quiet pip --python git install --quiet --no-compile "git+file://$repository@$commit"
        run_examples
        ;;
    *)
        echo "Unknown check: $check" >&2
        exit 2
        ;;
    esac
done
