#!/bin/bash
# Installs the last commit from a git URL, then from the wheel that this built, and uses each outside the checkout.
# It takes a whole build, so it is not among the ordinary tests.
#
# usage: check_install.sh PYTHON [BUILD]
#   PYTHON  an interpreter that has PyTorch, whose packages the new environment sees
#   BUILD   with no GPU, a CMake build that has the simulator
set -euo pipefail
python=$1
checkout=$(realpath "$(dirname "$0")/../..")
device=cuda
if (($# > 1)); then
    device=cpu simulator=$(realpath "$2")/sim
    export LD_LIBRARY_PATH=$simulator LACUNA_SIM_HOST_MEMORY=1
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset LACUNA_BUILD LACUNA_NVRTC PYTHONPATH

"$python" -m venv environment
packages='import sysconfig; print(sysconfig.get_path("purelib"))'
"$python" -c "$packages" >"$(environment/bin/python -c "$packages")/outer.pth"

use() {
    export LACUNA_DB=$scratch/$1.db
    environment/bin/lacuna --version
    environment/bin/lacuna build causal --dim 64 --arch sm_80
    environment/bin/python "$checkout/python/examples/packed_documents.py" "$device"
    environment/bin/pip uninstall --quiet --yes lacuna-attention
}

# pip keeps the wheel that it builds from a URL that names a commit.
environment/bin/pip install --quiet --cache-dir cache "git+file://$checkout@$(git -C "$checkout" rev-parse HEAD)"
use from-git
environment/bin/pip install --quiet --no-index "$(find cache -name 'lacuna_attention-*.whl')"
use from-wheel
echo "Both installations work."
