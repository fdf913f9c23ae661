#!/bin/sh
# Installs what the build needs, builds, trains the sample network under capture, and prints the log's pivot.
# Arguments go to `tracetool pivot`. Only the pivot goes to standard output.
set -eu
cd "$(dirname "$0")/.."

.ci/install build
make -s -j"$(nproc)" >&2
TRACETOOL_LOG=logs.bin build/bin/train-mlp >&2
# A terminal gets one step; a pipe or a file gets them all.
if [ $# = 0 ] && [ -t 1 ]; then
    set -- --steps 300 --durations
    echo "\$ build/bin/tracetool pivot logs.bin $*" >&2
fi
exec build/bin/tracetool pivot logs.bin "$@"
