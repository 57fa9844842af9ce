#!/usr/bin/env bash
# Runs ctc-tool in a dedicated virtual environment, created from pinned requirements on first use.
#
#   ./run.sh DATASET NN [options]   track a challenge sequence (ctc-tool run)
#   ./run.sh demo                   simulate a movie, track it and score it
#   ./run.sh test [pytest options]  run the tests; -m "not slow" selects the unit tests
#   ./run.sh lint                   run ruff, mypy, import-linter and shellcheck
#   ./run.sh COMMAND ...            any other command; ./run.sh --help lists them
#
# See docs/install.md. This script must stay compatible with bash 3.2, the version of macOS.
set -euo pipefail

# exit_with_error MESSAGE [EXIT_CODE]
exit_with_error() {
    echo "Error: $1" >&2
    exit "${2:-1}"
}

script=${BASH_SOURCE[0]}
[[ ! -L $script ]] || script=$(readlink -f "$script")
project_directory=$(CDPATH='' cd -- "$(dirname -- "$script")" && pwd)

# `DATASET NN` is shorthand for `run DATASET NN`.
case ${1:---help} in
-* | run | track | batch | submit | train | score | validate | report | export | fetch) ;;
segment | edit | review | simulate | demo | test | lint) ;;
*) if [[ $1 == *[-/]* || ${2:-} == [0-9]* ]]; then set -- run "$@"; fi ;;
esac
[[ $# -gt 0 ]] || set -- --help

should_use_gpu() {
    [[ " $* " != *" --device"[\ =]"cpu "* && ${CUDA_VISIBLE_DEVICES-0} == [!-]* ]] &&
        [[ -e /dev/nvidiactl || -e /usr/lib/wsl/lib/libcuda.so.1 ]]
}

# Sets requirement_set for the command. install.py maps each set to files in requirements/.
select_requirement_set() {
    case "$* " in
    *" --help "*) requirement_set=base ;;
    "test "* | "lint "*) requirement_set="test" ;;
    "train "* | submit*" --generalizability "*)
        if should_use_gpu "$@"; then requirement_set=cuda; else requirement_set=train; fi
        ;;
    *" --masks"[\ =]* | submit*" --linking "*) requirement_set=base ;; # No segmentation.
    "run "* | "track "* | "segment "* | "batch "* | "submit "*)
        if should_use_gpu "$@"; then requirement_set=cuda; fi
        ;;
    esac
}

# Prints an interpreter's name. Prefers 3.11 to 3.13, for which all pinned versions have wheels.
find_python() {
    local max_minor candidate
    if [[ -f $project_directory/wheels/python-version ]]; then
        candidate=python$(<"$project_directory/wheels/python-version")
        "$candidate" -c '' 2>/dev/null && echo "$candidate" && return
        exit_with_error "The bundled wheels require $candidate. Install it, or remove \
$project_directory/wheels to download other wheels."
    fi
    for max_minor in 13 99; do
        for candidate in python3 python3.13 python3.12 python3.11 python3.14 python; do
            "$candidate" -c \
                "import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, $max_minor))" \
                2>/dev/null && echo "$candidate" && return
        done
    done
    exit_with_error "ctc-tool requires Python 3.11 or later on PATH. Install it from python.org."
}

# Creates or updates the virtual environment, and sets python to its interpreter.
prepare_environment() {
    local parent_directory=$project_directory requirement_set=base base_python digest directory
    [[ -w $project_directory || -d $project_directory/.venv-ctc-tool ]] ||
        parent_directory=${XDG_CACHE_HOME:-~/.cache}/ctc-tool
    local environment=${CTC_TOOL_HOME:-$parent_directory}/.venv-ctc-tool
    [[ $environment == /* ]] || environment=$PWD/$environment
    python=$environment/bin/python
    select_requirement_set "$@"
    digest=$(cat "$project_directory"/requirements/*.txt | cksum)
    digest=${digest%% *}
    if [[ ! -x $python || ! -f $environment/$requirement_set-$digest.ready ]]; then
        base_python=$(find_python)
        "$base_python" -I "$project_directory/requirements/install.py" \
            "$environment" "$requirement_set" "$digest"
    fi
    # TensorFlow's library search path omits some of the pip-installed CUDA libraries.
    if [[ $requirement_set == cuda ]]; then
        for directory in "$environment"/lib/python*/site-packages/nvidia/*/lib; do
            export LD_LIBRARY_PATH=$directory${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        done
    fi
}

# Re-executes this script as the owner of the working directory (/data), so that output files belong
# to that user. The only capability kept is CAP_DAC_OVERRIDE, for access to other mounts.
exec_as_data_owner() {
    local launcher=(setpriv --reuid "$(stat -c %u .)" --regid "$(stat -c %g .)" --clear-groups)
    launcher+=(--securebits +no_setuid_fixup --inh-caps +dac_override --ambient-caps +dac_override)
    if "${launcher[@]}" true 2>/dev/null; then exec "${launcher[@]}" bash "$script" "$@"; fi
}

if [[ -n ${CTC_TOOL_IN_IMAGE:-} ]]; then
    [[ $EUID != 0 || -O . ]] || exec_as_data_owner "$@"
    # TensorFlow and Matplotlib need writable directories, even on a read-only root file system.
    [[ -w ${TMPDIR:-/tmp} ]] || export TMPDIR=/dev/shm
    [[ -w ${HOME:-} ]] || export MPLCONFIGDIR=${TMPDIR:-/tmp}/matplotlib-$EUID
fi

if [[ $1 == test || $1 == lint ]] && [[ ! -d $project_directory/tests ]]; then
    exit_with_error "'$1' requires a source checkout: $project_directory/tests does not exist." 2
fi
python=${CTC_TOOL_PYTHON:-}
[[ -n $python ]] || prepare_environment "$@"
export PYTHONPATH=$project_directory

case $1 in
test)
    cd "$project_directory"
    [[ $# -gt 1 ]] || set -- test --numprocesses 2 --dist loadfile
    [[ -n ${PYTHONDONTWRITEBYTECODE:-} ]] || exec "$python" -m pytest "${@:2}"
    # Without a bytecode cache, each subprocess of a test recompiles all libraries and starts about
    # three times slower. Use a temporary cache, so that no bytecode remains afterwards.
    unset PYTHONDONTWRITEBYTECODE
    PYTHONPYCACHEPREFIX=$(mktemp -d)
    export PYTHONPYCACHEPREFIX
    trap 'rm -rf "$PYTHONPYCACHEPREFIX"' EXIT
    "$python" -m pytest "${@:2}"
    ;;
lint)
    cd "$project_directory"
    PATH=$(dirname "$python"):$PATH
    "$python" -m ruff check
    "$python" -m ruff format --check
    "$python" -m mypy
    lint-imports --no-cache --no-logo
    find . .ci -path './.*' -prune -o -name '*.sh' -exec shellcheck .ci/run {} +
    ;;
*) exec "$python" -P -m ctc_tool "$@" ;;
esac
