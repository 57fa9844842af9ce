#!/usr/bin/env bash
# Regenerates the pins from pyproject.toml. Requires uv.
#   requirements/update.sh              keep versions that satisfy the constraints
#   requirements/update.sh --upgrade    upgrade to the latest versions
# Each file omits the packages of the preceding files, so that run.sh can install them incrementally.
set -euo pipefail
cd "$(dirname "$0")"

temporary_directory=$(mktemp -d)
trap 'rm -r "$temporary_directory"' EXIT

# pylibCZIrw declares the build tool cmake (89 MB), but never imports it.
compile_requirements() {
    uv pip compile ../pyproject.toml --universal --python-version 3.11 --override overrides.in \
        --quiet --no-header --no-annotate --no-emit-package cmake "$@"
}

# write_pins NAME EXTRA PRECEDING_FILE...
write_pins() {
    {
        echo "# Written by update.sh from pyproject.toml."
        compile_requirements --extra cluster --extra formats --extra "$2" \
            --constraint "$temporary_directory/all.txt" |
            grep -vxF -f <(cat /dev/null "${@:3}")
    } >"$temporary_directory/$1.txt"
    cp "$temporary_directory/$1.txt" .
}

sort -u ./*.txt >"$temporary_directory/all.txt"
compile_requirements --all-extras --output-file "$temporary_directory/all.txt" "$@"
write_pins base cluster
write_pins train train base.txt
write_pins cuda gpu base.txt train.txt
write_pins test test base.txt train.txt

# check_wheels PLATFORM FILE...
check_wheels() {
    for python in 3.11 3.12 3.13; do
        MACOSX_DEPLOYMENT_TARGET=14.0 uv pip compile "${@:2}" --quiet --no-deps \
            --only-binary :all: --python-platform "$1" --python-version "$python" >/dev/null
    done
    echo "$1 has wheels for ${*:2} on Python 3.11 to 3.13."
}

check_wheels x86_64-manylinux_2_28 base.txt train.txt test.txt cuda.txt
check_wheels aarch64-apple-darwin base.txt train.txt test.txt
check_wheels aarch64-manylinux_2_28 base.txt train.txt
