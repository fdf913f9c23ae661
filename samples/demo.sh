#!/bin/sh
# Installs what is needed, builds, records samples/train.py, and prints the log's pivot. If python3 has no PyTorch, one
# is installed in build/. Arguments go to `tracetool pivot`. Only the pivot goes to standard output.
set -eu
cd "$(dirname "$0")/.."

.ci/install build
make -s -j"$(nproc)" >&2
python=python3
if ! $python -c 'import torch' 2>/dev/null; then
    make -s build/torch-new/ready >&2
    python=build/torch-new/bin/python
fi
build/bin/tracetool record -- $python samples/train.py >&2
# A terminal gets the slowest ops of one step; a pipe or a file gets every op.
if [ $# = 0 ] && [ -t 1 ]; then
    set -- --steps 50 --top-level --context --durations --sort -cpu_ns --top 10 --columns op,module,phase,cpu_ns,gpu_ns
    echo "\$ build/bin/tracetool pivot logs.bin $*" >&2
fi
exec build/bin/tracetool pivot logs.bin "$@"
