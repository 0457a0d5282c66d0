#!/usr/bin/env bash
# Installs a build under a new prefix, and builds and runs the example against that, as a user of
# pkg-config and of CMake would: tests/install.sh SOURCE BUILD
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
example=$1/examples/lidar

cmake --install "$2" --prefix "$work/prefix"
"$work/prefix/bin/nz" ops --markdown | diff - "$1/docs/ops.md"

PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name nzrt.pc)")
export PKG_CONFIG_PATH
read -ra flags <<<"$(pkg-config --cflags --libs nzrt)"
printf '#include <nzrt/nzrt.h>\nint main() { return !*nz_version(); }\n' >"$work/version.cpp"
c++ -Wall -Werror "$work/version.cpp" "${flags[@]}" -o "$work/version"
LD_LIBRARY_PATH=$(pkg-config --variable=libdir nzrt) "$work/version"

cat >"$work/CMakeLists.txt" <<END
cmake_minimum_required(VERSION 3.18)
project(user C)
find_package(nzrt REQUIRED)
add_subdirectory("$1/examples" examples)
END
cmake -S "$work" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/prefix"
cmake --build "$work/build"
"$work/build/examples/backbone" "$example/backbone.pdmodel" "$work/street.png"
test -s "$work/street.png"
