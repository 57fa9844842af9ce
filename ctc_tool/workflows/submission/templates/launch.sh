#!/usr/bin/env bash
# Called by every entry file: launch.sh DATASET NN[-CONFIG] MODE cpu|gpu [options of `run`]
# MODE is tracking, linking or marked-lineages.
# README.md lists its environment variables.
set -euo pipefail
unset CDPATH
cd -- "$(dirname -- "$0")"

dataset=$1 sequence=${2%%-*} mode=$3 device=${CTC_TOOL_DEVICE:-$4}
suffix=${2#"$sequence"}
shift 4
input=${CTC_TOOL_INPUT:-..}/$dataset
output=${CTC_TOOL_OUTPUT:-..}/$dataset

if [[ ! -d $input/$sequence ]]; then
    echo "Error: input directory not found. Put the frames into $input/$sequence (relative to $PWD)." >&2
    exit 2
fi

# A result that an earlier copy of the software produced is reproduced with that copy.
software=. software_suffix=
for list in previous-software/*/entry-files.txt; do
    if grep -qsxF -e "$dataset-$sequence$suffix.sh" "$list"; then
        software=${list%/*}
        software_suffix=-${software##*/}
    fi
done

if [[ -n ${CTC_TOOL_IMAGE:-} ]]; then
    mkdir -p -- "$output"
    launcher=("${CTC_TOOL_ENGINE:-docker}" run --rm --network none --workdir /software)
    [[ $device != gpu ]] || launcher+=(--gpus all)
    launcher+=(
        --volume "$PWD:/software:ro"
        --volume "$(cd -- "$input" && pwd):/input/$dataset:ro"
        --volume "$(cd -- "$output" && pwd):/output"
        "$CTC_TOOL_IMAGE$software_suffix"
    )
    input=/input/$dataset output=/output
else
    launcher=(bash "$software/run.sh")
    # shellcheck source-path=SCRIPTDIR
    source ./environment.sh
    # Each copy has its own pinned libraries.
    [[ -z ${CTC_TOOL_HOME:-} || $software == . ]] || CTC_TOOL_HOME+=/$software
fi

case $mode in
linking) set -- "$@" --masks "$input/${sequence}_ERR_SEG" ;;
marked-lineages) set -- "$@" --markers "$input/${sequence}_GT/TRA/man_track000.tif" ;;
esac
[[ -z ${CTC_TOOL_WORKERS:-} ]] || set -- "$@" --workers "$CTC_TOOL_WORKERS"
exec "${launcher[@]}" run "$input" "$sequence" --data . --out "$output/${sequence}_RES$suffix" \
    --device "$device" "$@"
