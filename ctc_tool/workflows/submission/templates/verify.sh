#!/usr/bin/env bash
# Runs every entry file into a temporary directory, and compares the masks and track files with the
# submitted ones, byte for byte. The submission is not modified.
#
#   bash verify.sh [DATA]    DATA contains the datasets. Default: the parent directory of SW/
set -euo pipefail
shopt -s nullglob
unset CDPATH

software_directory=$(cd -- "$(dirname -- "$0")" && pwd)
CTC_TOOL_INPUT=$(cd -- "${1:-$software_directory/..}" && pwd)
CTC_TOOL_OUTPUT=$(mktemp -d "${TMPDIR:-/tmp}/ctc-tool-verify.XXXXXX")
export CTC_TOOL_INPUT CTC_TOOL_OUTPUT

# list_differing_files DIRECTORY DIRECTORY: prints each result file that differs or is in only one.
list_differing_files() {
    local file
    for file in {"$1","$2"}/{mask*.tif,res_track.txt}; do
        cmp -s -- "$1/${file##*/}" "$2/${file##*/}" || echo "${file##*/}"
    done | sort -u
}

identical_count=0 failure_count=0
# DATASET-NN.sh or DATASET-NN-CONFIG.sh
name_pattern='^(.*)-([0-9]+)(-(GT|ST|GT\+ST|allGT|allST|allGT\+allST))?\.sh$'
for entry_file in "$software_directory"/*.sh; do
    [[ ${entry_file##*/} =~ $name_pattern ]] || continue
    result=${BASH_REMATCH[1]}/${BASH_REMATCH[2]}_RES${BASH_REMATCH[3]}
    if ! bash "$entry_file"; then
        failure_count=$((failure_count + 1))
        echo "$result: the entry file failed"
        continue
    fi
    differing_files=$(list_differing_files "$software_directory/../$result" "$CTC_TOOL_OUTPUT/$result")
    if [[ -z $differing_files ]]; then
        identical_count=$((identical_count + 1))
        echo "$result: identical"
    else
        failure_count=$((failure_count + 1))
        echo "$result: differs in ${differing_files//$'\n'/ }"
    fi
done

if ((failure_count || !identical_count)); then
    echo "$identical_count of $((identical_count + failure_count)) results were reproduced." \
        "The new results are in $CTC_TOOL_OUTPUT."
    exit 1
fi
rm -r -- "$CTC_TOOL_OUTPUT"
echo "Every result was reproduced."
