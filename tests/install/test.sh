#!/bin/sh
# Installs Lacuna, moves it, and ships a kernel to a program that is built outside the checkout.
# Usage: test.sh BUILD_FOLDER CUDA_INCLUDE_FOLDER
set -eu
build=$1
cuda_include=$2
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
cd "$work"
export LD_LIBRARY_PATH="$build/sim"

fail() {
    echo "$1" >&2
    exit 1
}

cmake --install "$build" --prefix "$work/first" >/dev/null
mv first tools
problem="sliding_window --set window=256 --tokens 1000 --queries 1 --heads 8 --kv-heads 2 --dim 64"
# shellcheck disable=SC2086
tools/bin/lacuna tune $problem --candidates 1 --db tuned.db
tools/bin/lacuna db pack --db tuned.db --output shipped/ship.db
chmod -R a-w shipped

# The server has no compiler.
cmake --install "$build" --prefix "$work/server" --component runtime >/dev/null
cmake --install "$build" --prefix "$work/server" --component development >/dev/null
cp -r server/share/doc/lacuna/examples .
cmake -S examples -B by-cmake -DCMAKE_PREFIX_PATH="$work/server" -DCUDA_INCLUDE_DIR="$cuda_include" \
    -DCUDA_DRIVER="$build/sim/libcuda.so" >/dev/null
cmake --build by-cmake >/dev/null
LD_DEBUG=files by-cmake/decode shipped/ship.db 2>loaded.txt || fail "$(grep decode: loaded.txt)"
grep -q 'liblacuna\.so' loaded.txt || fail "the loader's log does not name liblacuna"
if grep -E 'file=.*(liblua|libnvrtc|liblacuna-compiler)' loaded.txt; then
    fail "the runtime loaded part of the compiler"
fi

pkgconfig=$(dirname "$(find "$work/server" -name lacuna.pc)")
# shellcheck disable=SC2046
cc -std=c11 -Wall -Werror examples/decode.c $(PKG_CONFIG_PATH=$pkgconfig pkg-config --cflags --libs lacuna) \
    -I"$cuda_include" -L"$build/sim" -lcuda -o by-pkg-config
LD_LIBRARY_PATH="$LD_LIBRARY_PATH:$pkgconfig/.." ./by-pkg-config shipped/ship.db

# A file that is no library stands for a missing driver, also on a machine that has one.
mkdir no-driver
echo "not a library" >no-driver/libcuda.so.1
if LD_LIBRARY_PATH="$work/no-driver" tools/bin/lacuna tune causal --db tuned.db 2>refusal.txt; then
    fail "tuning worked with no driver"
fi
grep "no NVIDIA driver" refusal.txt

cpack --config "$build/CPackConfig.cmake" -B packages >/dev/null
tar -tf packages/lacuna-*.tar.gz >contents.txt
grep -q 'libexec/lacuna/lacuna-worker$' contents.txt || fail "the tarball lacks the worker"
if grep libcuda contents.txt; then
    fail "the simulator was packaged"
fi
dpkg-deb --field packages/lacuna_*.deb Depends | grep libsqlite3
