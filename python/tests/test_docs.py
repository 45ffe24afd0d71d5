"""The fenced examples of the README and the manual, run page by page in an empty folder; and their links."""

import functools
import json
import os
import re
import shlex
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import transformers
from safetensors.torch import save_file
from torch.nn.attention import flex_attention

import lacuna
from support import DEVICE, DIM, DTYPE, HEADS, KV_HEADS, WINDOW, assert_close, integers, qkv, random

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
TOKENS = 40

# Any other shell line, or block with no language, fails its page.
NOT_RUN = {
    r"(pip|python/tests/check_install.sh) ": "installs; check_install.sh tries it",
    r"scripts/(demo|test|fuzz)\b|pytest|cmake (--build|-S)|ctest ": "builds the project, or runs these tests",
    r"cmake --install|cpack |cc server.c|find_package": "installs; tests/install tries it",
    r"scripts/hardware|run\b|export PYTHONPATH|(\w+=\S+ )*python -m bench": "needs a GPU; bench/tests has smoke runs",
    r".*host_time|time ": "measures time",
    r"torchrun ": "test_ring.py runs it",
    r"LacunaError: ": "messages, which ring_ranks.py provokes",
    r"projected time =": "a formula",
}

# Kernels run at the sizes that the other tests use, so that most are compiled already. A sweep keeps its first value.
SMALL_PROBLEM = f"--heads {HEADS} --kv-heads {KV_HEADS} --dim {DIM} --dtype fp16"
SMALL_COMMANDS = {
    r" --(heads|kv-heads|dim|value-dim|tokens) \S+|,\S+": "",
    r" --set window=\d+": "",
    r"\b(sliding_window|mask.lua)": rf"\1 --set window={WINDOW}",
}
SMALL_PYTHON = {
    "1, 32, 16384, 128": f"1, {HEADS}, {TOKENS}, {DIM}",
    "1, 8, 16384, 128": f"1, {KV_HEADS}, {TOKENS}, {DIM}",
    "window=4096": f"window={WINDOW}",
    "(4096": f"({TOKENS}",
    "< 1024": f"< {WINDOW}",
    "bfloat16": "float16",
    "backward=True": "backward=True, candidates=1",
    'torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))': "",
    '"cuda"': repr(DEVICE),
    ".cuda()": f".to({DEVICE!r})",
    '"nccl"': '"gloo", store=dist.HashStore(), rank=0, world_size=1',
    "torch.compile(flex_attention)": "flex_attention",
}

C_PROGRAM = """#include <lacuna_compiler.h>
lacuna_error err; lacuna_db *db; lacuna_plan *plan, *backward; lacuna_pattern *pattern; lacuna_compiler *compiler;
lacuna_problem problem; lacuna_call call; void *workspace, *stream, *state;
lacuna_tensor q, k, v, out, gate, grad_out, grad_q, grad_k, grad_v; void *q_data;
int device, n, batch, tokens, length, most_queries_in_a_step;
void example(void) {
%s}
"""


def run(command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def shell(line):
    """In a folder where `build` is the real build."""
    return run(line, shell=True, env=os.environ | {"PATH": f"build:{os.environ['PATH']}"})


def copy_cubins(source, target):
    """Spares `target` the compiles of `source`, but gives it none of its choices."""
    for path in (source, target):
        if not Path(path).exists():
            shell(f"lacuna db import --db {shlex.quote(str(path))} /dev/null")
    with closing(sqlite3.connect(target, timeout=60)) as database, database:
        database.execute("attach ? as source", [str(source)])
        database.execute("insert or ignore into cubins select * from source.cubins")


def cut_down(line, verb):
    if "--model" in line:
        return re.sub(r" --tokens \S+|,\S+", "", line) + f" --tokens {TOKENS} --batch 1 --queries 1"
    for old, new in SMALL_COMMANDS.items():
        line = re.sub(old, new, line)
    return line if verb == "run" and "--input" in line else f"{line} {SMALL_PROBLEM} --tokens {TOKENS}"


def run_command(line, shared_database):
    found = re.match(r"(?:\w+=\S+ )*(?:build/)?lacuna (\w+)", line)
    assert found, f"{line!r} is no lacuna command; make it run here, or say in NOT_RUN why it cannot"
    verb = found[1]
    if verb not in ("build", "tune", "run"):
        shell(re.sub(r" --gpu \S+", "", line) + " --no-run" * (verb == "compare"))
        return
    if verb != "run":
        shell(f"{line} --dry-run")
    database = (re.findall(r"--db (\S+)", line) or [os.environ["LACUNA_DB"]])[0]
    copy_cubins(shared_database, database)
    shell(cut_down(line, verb) + " --candidates 1" * (verb == "tune"))
    copy_cubins(database, shared_database)


def write_files():
    """What the pages suppose that the reader has."""
    Path("build").symlink_to(Path(os.environ["LACUNA_BUILD"]))
    script = 'local stride = param("stride", 4) return function(q, k) return (q - k) % 4 == 0 end'
    for name in ("my_mask.lua", "my_pattern.lua"):
        Path(name).write_text(script)
    for folder in ("masks", "mistral", "tuned-db"):
        Path(folder).mkdir()
    Path("masks/video.lua").write_text('return require("neighbourhood", { grid = { 32, 64, 64 } })')
    sizes = {"num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS, "head_dim": DIM, "num_hidden_layers": 1}
    config = sizes | {"model_type": "mistral", "sliding_window": WINDOW, "dtype": "float16"}
    for name in ("config.json", "mistral/config.json"):
        Path(name).write_text(json.dumps(config))
    Path("gemma3.json").write_text('{"model_type": "gemma3_text"}')
    tensors = {name: x.transpose(1, 2).contiguous() for name, x in zip("qkv", qkv(batch=1), strict=True)}
    save_file(tensors, "in.safetensors")
    save_file(tensors | {"grad_out": tensors["q"].clone()}, "step.safetensors")
    for name in ("a100.db", "h100.db"):
        shell(f"lacuna db import --db {name} /dev/null")


def saved_model(kind, family, **settings):
    sizes = {"hidden_size": DIM, "num_attention_heads": 1, "num_hidden_layers": 1, "intermediate_size": DIM}
    kind.from_config(transformers.AutoConfig.for_model(family, **sizes, **settings)).save_pretrained(family)
    return family


def given_names(page):
    """The variables that a page's Python supposes."""
    q, k, v = qkv(batch=1, queries=TOKENS, grad=page == "ring")
    flags = torch.arange(TOKENS, device=DEVICE)[None] == 3
    names = {"torch": torch, "lacuna": lacuna, "q": q, "k": k, "v": v}
    if page == "python":
        k_pages, v_pages = random(2, 3, 16, KV_HEADS, DIM)
        names |= {"flags": flags, "prefix_k": k, "prefix_v": v, "k_pages": k_pages, "v_pages": v_pages}
        names |= {"lengths": integers(TOKENS), "table": integers(2, 0, 1)[None]}
        names |= {f"new_{name}": x[:, :, -1:].transpose(1, 2) for name, x in zip("qkv", (q, k, v), strict=True)}
    elif page == "migrating":
        create = functools.partial(flex_attention.create_block_mask, device=DEVICE)
        names |= {"create_block_mask": create, "flex_attention": flex_attention.flex_attention}
        names |= {"is_global": flags, "B": 1, "N": TOKENS, "ids": flags.cumsum(1)}
    elif page == "transformers":
        names["path"] = saved_model(transformers.AutoModelForCausalLM, "mistral", num_key_value_heads=1)
        names["longformer_path"] = saved_model(transformers.AutoModelForMaskedLM, "longformer")
    elif page == "ring":
        names |= {"whole_q": q, "whole_k": k, "whole_v": v}
    elif page == "linear":
        whole = {"q": k, "k": k, "v": v, "g": -v.abs()}
        names |= whole | {f"{name}1": x[:, :, :1] for name, x in whole.items()}
    elif page == "patterns":
        names["x"] = torch.arange(30 * 48 * 80).view(1, -1, 1)
    return names


def run_block(language, text, names, shared_database):
    if language == "lua":
        path = Path((re.findall(r"^-- (\w+\.lua):", text) or ["example.lua"])[0])
        path.write_text(text)
        lacuna.Pattern(path)
    elif language == "python":
        exec(functools.reduce(lambda code, pair: code.replace(*pair), SMALL_PYTHON.items(), text), names)
    elif language == "c":
        run(["cc", "-std=c11", "-Werror", "-fsyntax-only", f"-I{ROOT}/include", "-xc", "-"], input=C_PROGRAM % text)
    elif language == "json":
        Path("jobs.json").write_text(text)
        shell("lacuna build --jobs jobs.json --dry-run")
    elif text.startswith("$ "):
        line, output = text[2:].split("\n", 1)
        assert shell(line) == output
    else:
        lines = [line.split(" #")[0].strip() for line in text.splitlines()] if language == "sh" else [text]
        for line in lines:
            if line and not line.startswith("#") and not any(re.match(start, line) for start in NOT_RUN):
                run_command(line, shared_database)


@pytest.fixture
def shared_database(tmp_path, monkeypatch):
    """Moves to a folder with a database of its own, so that a page's tuning changes no other test's kernels."""
    shared = os.path.abspath(os.environ["LACUNA_DB"])
    monkeypatch.setenv("LACUNA_BUILD", os.path.abspath(os.environ["LACUNA_BUILD"]))
    monkeypatch.setenv("LACUNA_DB", str(own := tmp_path / "default.db"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.chdir(tmp_path)
    write_files()
    copy_cubins(shared, own)
    lacuna.set_database(own)
    yield shared
    lacuna.set_database(shared)
    copy_cubins(own, shared)
    if dist.is_initialized():
        dist.destroy_process_group()


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("page", [page for page in PAGES if FENCE.search(page.read_text())], ids=lambda page: page.stem)
def test_examples(page, shared_database):
    names, outputs = given_names(page.stem), []
    for language, text in FENCE.findall(page.read_text()):
        if (page.stem, language) != ("simulator", "c"):  # Those are rows of the simulator's own tables.
            run_block(language, text, names, shared_database)
            outputs.append(names.get("out"))
    if page.stem == "migrating":
        assert outputs[1].dtype is DTYPE
        assert_close(outputs[1], outputs[0])


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    return [target.partition("#")[::2] for target in re.findall(r"\]\(([^):]*)\)", prose)]


def test_links_resolve_and_the_readme_names_every_page():
    for page in PAGES:
        for path, anchor in links(page):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"
    assert {ROOT / path for path, _ in links(PAGES[0])} >= set(PAGES[1:])
