"""Lacuna and its peers are given the same problems."""

from dataclasses import replace

import pytest
import torch
from torch.nn.attention.flex_attention import create_block_mask

from bench import machine, masks, peers
from bench.cases import PREFILL, WIDTH, Case

CASES = PREFILL | {name: case for name, case in WIDTH.items() if not case.portable and case.tokens <= 32768}


def assert_same_pairs(case, tokens, queries):
    """Compares the last rows pair by pair, in a picture with a cell for each."""
    mask, first = case.mask(tokens), tokens - queries
    # A list's rows count from the first query.
    inputs = {name: x[first * len(x) // tokens :] if name == "random" else x for name, x in mask.inputs.items()}
    keys = torch.arange(tokens, device=machine.device())
    for head in (0, 2, 5, case.heads - 1) if mask.per_head else (0,):
        picture = mask.pattern.picture(
            tokens, queries=queries, head=head, heads=case.heads, inputs=inputs, pixels=tokens
        )
        expected = (mask.count(head, keys[first:, None], keys[None]) > 0).cpu()
        assert torch.equal(picture.density, expected.float()), f"{tokens} tokens, head {head}"
        if mask.window:
            left, right = (tokens if bound < 0 else bound for bound in mask.window)
            assert torch.equal(expected, torch.ones_like(expected).triu(first - left).tril(first + right))


@pytest.mark.parametrize("name", CASES)
def test_a_pattern_has_the_pairs_of_its_predicate(name):
    case = CASES[name]
    rows = 64 if name == "bigbird-block" else 3
    assert_same_pairs(case, 320, 320)
    for tokens in (case.tokens // 3 // rows * rows, case.tokens * 5 // 7 // rows * rows, case.tokens):
        assert_same_pairs(case, tokens, rows)


@pytest.mark.parametrize("mask", [masks.sliding(300), masks.local(200), masks.strided(100), masks.longnet(256, 3, 4)])
def test_the_block_mask_is_pytorch_s_own(mask):
    case = Case(1, 1300, 4, 4, 64, mask)
    built = mask(case.tokens)
    ours = peers.block_mask(case, built, 128)
    heads = case.heads if built.per_head else None
    theirs = create_block_mask(ours.mask_mod, None, heads, case.tokens, case.tokens, machine.device())
    assert torch.equal(ours.to_dense(), theirs.to_dense())
    assert torch.equal(ours.full_kv_num_blocks, theirs.full_kv_num_blocks)


@pytest.mark.parametrize("packed", [False, True])
def test_pytorch_takes_the_arguments_of_flash_attention(packed):
    leaves = [torch.empty(1, 256, h, 64, dtype=torch.bfloat16, device="meta", requires_grad=True) for h in (4, 2, 2)]
    packing = (torch.empty(3, dtype=torch.int32, device="meta"), 200) if packed else None
    out = peers.flash2(*leaves, (-1, 0), packing)
    assert [x.shape for x in torch.autograd.grad(out, leaves, out)] == [x.shape for x in leaves]


def test_decoding_counts_the_last_rows():
    case = replace(PREFILL["causal"], tokens=1000, queries=8)
    assert peers.pairs_in_blocks(case, case.mask(1000), 128).sum() == sum(range(993, 1001))
