#!/bin/sh
# Installs what the tests need, and runs the plain suite. .ci/run adds the slow tests, the sanitizers and the linters.
set -eu
cd "$(dirname "$0")/.."

.ci/install test
make -s -j"$(nproc)" test
