"""Pattern objects and their pictures."""

import io

import pytest
import torch
from PIL import Image

import lacuna


def test_every_shipped_pattern_loads_and_has_a_name():
    names = lacuna.shipped_patterns()
    assert {"causal", "longformer", "bigbird"} <= set(names)
    assert [lacuna.Pattern(name).name for name in names] == names


def test_parameters_of_every_type():
    grid = lacuna.Pattern("neighbourhood", grid=(16, 32), window=[3, 5])
    assert (grid.parameters["grid"], grid.parameters["window"]) == ("16x32", "3x5")
    assert lacuna.Pattern("softcap", cap=0.5, window=None).parameters == {"cap": "0.5", "window": "none"}
    assert set(lacuna.Pattern("longformer", padded=True).inputs) == {"global", "padding"}
    assert repr(lacuna.Pattern("local", window=64)) == "<lacuna.Pattern local window=64>"


def test_counts_and_explanations():
    assert lacuna.Pattern("local", window=64).count_pairs(1024) == 65504
    assert lacuna.Pattern("prefix_lm").count_pairs(10, inputs={"prefix": torch.tensor(4)}) == 55 + 6
    assert lacuna.Pattern("strided").explain(4096)["lowerings"]


def test_the_picture_is_a_png_of_the_mask():
    picture = lacuna.Pattern("causal").picture(8, queries=5)
    assert torch.equal(picture.density, torch.ones(5, 8).tril(3))
    image = Image.open(io.BytesIO(picture._repr_png_()))
    assert (image.size, image.getpixel((0, 4)), image.getpixel((7, 0))) == ((8, 5), 0, 255)
    assert Image.open(io.BytesIO(lacuna.Pattern("neighbourhood")._repr_png_())).size == (384, 384)


def test_a_pattern_follows_edits_to_its_file_and_its_helpers(tmp_path, monkeypatch):
    (tmp_path / "width.lua").write_text("return 3")
    (tmp_path / "mine.lua").write_text("local w = require('width') return function(q, k) return k < w end")
    monkeypatch.chdir(tmp_path)
    pattern = lacuna.Pattern("mine.lua")
    monkeypatch.chdir("/")
    assert pattern.count_pairs(10) == 30
    (tmp_path / "width.lua").write_text("return  4")
    assert pattern.count_pairs(10) == 40
    (tmp_path / "mine.lua").write_bytes("\ufeff-- 주석\r\nreturn function(q, k) return k == q end\r\n".encode())
    assert pattern.count_pairs(10) == 10
    (tmp_path / "mine.lua").unlink()
    with pytest.raises(lacuna.LacunaError, match="No such file"):
        pattern.count_pairs(10)


@pytest.mark.parametrize(
    ("source", "parameters", "error", "words"),
    [
        ("casual", {}, lacuna.LacunaError, "The shipped ones are"),
        ("return function(q, k)\n  return q <<< k end", {}, lacuna.PatternError, "text:2"),
        ("local", {"widow": 3}, lacuna.LacunaError, "widow"),
        ("documents", {"documents": [0, 5]}, lacuna.PatternError, "that is an input"),
        ("local", {"window": "3 dilation=2"}, ValueError, "one word"),
        ("causal\0.lua", {}, ValueError, "null"),
    ],
)
def test_bad_patterns_are_named(source, parameters, error, words):
    with pytest.raises(error, match=words):
        lacuna.Pattern(source, **parameters)
