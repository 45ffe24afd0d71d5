"""Trains on packed documents whose boundaries change on every step, with no new compile."""

import sys

import torch

import lacuna

device = sys.argv[1] if len(sys.argv) > 1 else "cuda"
pattern = lacuna.Pattern("documents", inner="sliding_window", window=8)
tokens, heads, kv_heads, dim = 128, 4, 2, 32

torch.manual_seed(0)
fused = torch.randn(1, tokens, heads + 2 * kv_heads, dim, device=device, requires_grad=True)
optimizer = torch.optim.SGD([fused], lr=0.1)
for step in range(3):
    boundaries = torch.randint(tokens, (3,), device=device).sort().values
    offsets = torch.cat([boundaries.new_zeros(1), boundaries, boundaries.new_full((1,), tokens)])
    q, k, v = fused.split([heads, kv_heads, kv_heads], dim=2)
    with torch.autocast(device, torch.float16):
        loss = lacuna.attention(q, k, v, pattern, layout="bthd", documents=offsets).float().square().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}: offsets {offsets.tolist()}, loss {loss:.0f}, {lacuna.compile_count()} compiles so far")
