#!/usr/bin/env bash
# Builds one kernel, and runs threads.c on it with two simulated GPUs. The argument is the build folder.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export LD_LIBRARY_PATH=$1/sim LACUNA_SIM_ARCH=sm_90,sm_90

"$1/lacuna" build causal --tokens 48 --queries 1 --heads 1 --dim 32 --arch sm_90 --db "$scratch/kernels.db"

# ThreadSanitizer cannot start where a new kernel spreads addresses widely. A container may forbid turning that off.
fixed_addresses=(setarch --addr-no-randomize)
"${fixed_addresses[@]}" true 2>/dev/null || fixed_addresses=()
"${fixed_addresses[@]}" "$1/test_threads" "$scratch/kernels.db"
