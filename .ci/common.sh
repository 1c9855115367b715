# shellcheck shell=bash
# Shared by the scripts beside it: stop at any error, start in the checkout, and have a $scratch folder.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Builds the package away from the checkout, puts the tests beside it, and moves there.
# Arguments go to `setup.py build`.
enter_build() {
    python setup.py -q build --build-base "$scratch/build" --build-lib "$scratch/lib" "$@"
    cp -r tests pyproject.toml "$scratch/lib"
    cd "$scratch/lib"
}
