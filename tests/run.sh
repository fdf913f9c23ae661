#!/bin/sh
# Installs what the tests need, and runs them: as built for users, then under ASan and UBSan, then under TSan.
set -eu
cd "$(dirname "$0")/.."

.ci/install test
make -s -j"$(nproc)" check
