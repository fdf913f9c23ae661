#!/bin/sh
# arm_libraries.sh FOLDER: unpacks Debian's arm64 builds of the libraries there, with package lists of its own.
set -eu
state=$1.apt
rm -rf "$1" "$state" && mkdir -p "$state/lists/partial" "$state/debs" && touch "$state/status"
apt() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o Dir::State="$state" \
        -o Dir::State::status="$state/status" -o Dir::Cache="$state" -o APT::Sandbox::User="$(id -un)" "$@"
}
apt update
cd "$state/debs"
apt download zlib1g zlib1g-dev libisal2 libisal-dev libzstd1 libzstd-dev libbz2-1.0 libbz2-dev libjansson4 libjansson-dev \
    libxxhash-dev libdw-dev libelf-dev libsqlite3-0 libsqlite3-dev libcsv3 libcsv-dev libutf8proc2 libutf8proc-dev libcmocka0 libcmocka-dev
for package in *.deb; do
    dpkg-deb -x "$package" "$1"
done
# Some links name their targets from the system's root.
find "$1" -type l -lname '/*' | while read -r link; do
    ln -sf "$1$(readlink "$link")" "$link"
done
