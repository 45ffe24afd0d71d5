"""At ten times the yardstick's lengths, the work and the workspace still follow the live pairs."""

import json
import subprocess

import pytest

import lacuna_native

# The patterns whose tiles, views or lists could grow with the square of the length.
PROBLEMS = {
    "mistral": ("sliding_window", 327_680),
    "streaming": ("streaming", 327_680),
    "documents": ("documents", 327_680),
    "longformer": ("longformer", 163_840),
    "bigbird": ("bigbird", 40_960),
    "bigbird-given": ("bigbird --set=given=true", 40_960),
    "strided": ("strided", 163_840),
    "fixed": ("fixed", 163_840),
    "longnet": ("longnet", 327_680),
    "image": ("neighbourhood --set=grid=1280x128 --set=window=13x13", 163_840),
    "video": ("neighbourhood --set=grid=160x32x64 --set=window=7x15x15", 327_680),
}
HEADS, DIM = 8, 64


@pytest.mark.parametrize("name", PROBLEMS)
def test_work_and_workspace_follow_the_live_pairs(name):
    pattern, tokens = PROBLEMS[name]
    sizes = f"--tokens={tokens} --heads={HEADS} --dim={DIM} --arch=sm_90"
    command = [lacuna_native.folder() / "lacuna", "explain", "--json", *pattern.split(), *sizes.split()]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert not report["fallback"]
    assert report["computed_pairs"] <= 3 * report["useful_pairs"]
    float32_results = tokens * HEADS * (DIM + 1) * 4
    assert report["workspace_bytes"] <= 1.1 * float32_results
