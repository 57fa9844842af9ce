# shellcheck shell=bash
# Sourced before run.sh. Keeps the virtual environment and the bytecode, which contain absolute paths,
# out of the submission, which may be uploaded later.
if [[ -z ${CTC_TOOL_PYTHON:-} && -w ${HOME:-} ]]; then
    export CTC_TOOL_HOME=${CTC_TOOL_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/ctc-tool}
    export PYTHONPYCACHEPREFIX=$CTC_TOOL_HOME/bytecode
elif [[ -z ${PYTHONPYCACHEPREFIX:-} ]]; then
    export PYTHONDONTWRITEBYTECODE=1
fi
