# shellcheck shell=bash
# Shared by the scripts beside it: stop at any error, start in the checkout, and have a $scratch folder.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The engines that this CPU can run.
native_isas() {
    python -c "import fastknn; print(*fastknn.runtime_info()['available_isas'])"
}

# Moves to a copy of the source that has only the engines named, as each takes minutes to build.
enter_source() {
    local file isa
    mkdir "$scratch/source"
    cp -r .ci fastknn tests setup.py pyproject.toml README.md "$scratch/source"
    cd "$scratch/source"
    for file in fastknn/_core/engine_*.pyx; do
        isa=$(basename "${file##*_}" .pyx)
        [[ " $* " == *" $isa "* ]] || rm "$file"
    done
}

# Builds the package away from the checkout, puts the tests beside it, and moves there.
# Arguments go to `setup.py build`.
enter_build() {
    python setup.py -q build --build-base "$scratch/build" --build-lib "$scratch/lib" "$@"
    cp -r tests pyproject.toml "$scratch/lib"
    cd "$scratch/lib"
}
