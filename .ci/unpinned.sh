#!/usr/bin/env bash
# Installs the package with the latest versions of its dependencies, as `pip install` does for users,
# and tests the code that depends on them most. Requires micromamba.
#
#   .ci/unpinned.sh [PYTHON_VERSION]    default: the newest for which LiteRT has wheels
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONDONTWRITEBYTECODE PYTHONPATH

directory=$(mktemp -d)
trap 'rm -rf "$directory"' EXIT
export PYTHONPYCACHEPREFIX=$directory/bytecode
python=$directory/environment/bin/python

micromamba create --yes --quiet --prefix "$directory/environment" --channel conda-forge \
    "python=${1:-3.14}" pip
"$python" -m pip install --quiet --no-compile --root-user-action ignore ".[formats]" \
    hypothesis pytest pytest-xdist
"$python" -m pip freeze | paste -s -d ' '

# Outside the checkout, so that the installed package and its data files are used.
(
    cd "$directory"
    PATH=$directory/environment/bin:$PATH
    ctc-tool simulate --out cells --frames 4 --size 96 --cells 3
    ctc-tool batch cells/01 --out batch --fast
    ctc-tool score batch/01 cells/01_GT
    ctc-tool report batch/01 --out report.html
    ctc-tool report batch/01 --out movie.mp4
)
"$python" -m pytest --quiet --numprocesses 2 -m "not slow" \
    tests/config tests/core tests/io tests/measurement tests/pipeline tests/segmentation
