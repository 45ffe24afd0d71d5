"""Decodes two sequences through a paged cache, and frees the pages that the window has left behind."""

import sys

import torch

import lacuna

device = sys.argv[1] if len(sys.argv) > 1 else "cuda"
pattern = lacuna.Pattern("sliding_window", window=8)
batch, heads, kv_heads, dim, page_size, steps = 2, 4, 2, 32, 16, 64

free_pages = list(range(4))  # Each sequence needs two at most, however long it grows.
k, v = torch.empty(2, len(free_pages), page_size, kv_heads, dim, dtype=torch.float16, device=device)
table = torch.full((batch, steps // page_size), -1, dtype=torch.int32)
for position in range(steps):
    dead = table[:, : pattern.dead_keys(position).stop // page_size]
    free_pages += dead[dead >= 0].tolist()
    dead.fill_(-1)
    if position % page_size == 0:
        table[:, position // page_size] = torch.tensor([free_pages.pop() for _ in range(batch)])

    lengths = torch.full((batch,), position + 1, dtype=torch.int32, device=device)
    cache = lacuna.Cache(lengths, page_table=table.to(device))
    q, new_k, new_v = (torch.randn(batch, 1, count, dim, device=device).half() for count in (heads, kv_heads, kv_heads))
    lacuna.append(k, v, new_k, new_v, cache, layout="bthd")
    out = lacuna.attention(q, k, v, pattern, layout="bthd", cache=cache)
print(f"{steps} steps in {len(k)} pages; the last output is finite: {bool(out.isfinite().all())}")
