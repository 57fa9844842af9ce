#!/usr/bin/env bash
# Builds the images and runs .ci/test_container.py on each. Requires root, to test file ownership.
#
#   .ci/container.sh [cpu] [gpu]    default: both
#
# No image registry is needed: by default, the base image is built from Debian packages with podman,
# runc and mmdebstrap. To use Docker and the official base image:
#
#   CTC_TOOL_ENGINE=docker BASE_IMAGE=python:3.11-slim-bookworm .ci/container.sh
set -euo pipefail
cd "$(dirname "$0")/.."

export CTC_TOOL_ENGINE=${CTC_TOOL_ENGINE:-podman}
export CONTAINERS_CONF=${CONTAINERS_CONF:-$PWD/.ci/containers.conf}
local_base_image=localhost/python-base:bookworm
base_image=${BASE_IMAGE:-$local_base_image}

if [[ $base_image == "$local_base_image" ]] &&
    ! "$CTC_TOOL_ENGINE" image inspect "$base_image" &>/dev/null; then
    archive=$(mktemp --suffix .tar)
    trap 'rm -f "$archive"' EXIT
    mmdebstrap --variant=apt --include=python3,python3-venv,ca-certificates bookworm "$archive" \
        /etc/apt/sources.list.d/debian.sources
    "$CTC_TOOL_ENGINE" import "$archive" "$base_image"
fi

build_arguments=(build --network=host --build-arg "BASE_IMAGE=$base_image")
# Mount the host's CA certificates, in case PyPI is accessed through a proxy.
[[ $CTC_TOOL_ENGINE != podman ]] || build_arguments+=(--volume /etc/ssl/certs:/etc/ssl/certs:ro)

(($#)) || set -- cpu gpu
for device in "$@"; do
    image=localhost/ctc-tool:$device
    "$CTC_TOOL_ENGINE" "${build_arguments[@]}" --build-arg "DEVICE=$device" --tag "$image" .
    TESTED_IMAGE=$image ./run.sh test .ci/test_container.py
done
