"""The contest for one attention case: forward, forward and backward, or decoding."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import lacuna
from bench import machine
from bench.cases import Case
from bench.contest import Contest, Entrant
from bench.masks import Mask
from bench.peers import Attention, pairs_in_blocks, peers_for
from bench.reference import Reference
from bench.results import Row

# In units of the dtype's epsilon. Rounding the weights and the output costs about 0.3.
_TOLERANCE, _GRADIENT_TOLERANCE = 1.25, 2.5


@functools.lru_cache(maxsize=1)
def _use_database(path: Path | None) -> None:
    """None is the usual one. Any other is kept from the shipped winners, so that the cost model chooses."""
    os.environ["LACUNA_IGNORE_SHIPPED"] = "1" if path else ""
    lacuna.set_database(path)


def _random_operands(case: Case) -> list[Tensor]:
    shapes = (case.q_len, case.heads), (case.tokens, case.kv_heads), (case.tokens, case.kv_heads)
    return [torch.randn(case.batch, *shape, case.dim, device=machine.device(), dtype=case.dtype) for shape in shapes]


def _as_lacuna_takes(case: Case, mask: Mask, q: Tensor, k: Tensor, v: Tensor) -> tuple[list[Tensor], dict[str, Any]]:
    """Operands and keyword arguments. A paged cache has its pages in random order."""
    arguments: dict[str, Any] = {"pattern": mask.pattern, "layout": "bthd", "inputs": mask.inputs}
    if not case.page_size:
        return [q, k, v], arguments
    padding = 0, 0, 0, 0, 0, -case.tokens % case.page_size
    k, v = (torch.nn.functional.pad(x, padding).view(-1, case.page_size, case.kv_heads, case.dim) for x in (k, v))
    order = torch.randperm(len(k), device=k.device)
    lengths = torch.full((case.batch,), case.tokens, dtype=torch.int32, device=k.device)
    arguments["cache"] = lacuna.Cache(lengths, page_table=order.argsort().int().view(case.batch, -1))
    return [q, k[order], v[order]], arguments


def tune(case: Case, candidates: int) -> list[lacuna.Trial]:
    """Stores the winners in the usual database, and resumes from what that holds."""
    if case.portable:
        return []
    (q, k, v), arguments = _as_lacuna_takes(case, case.mask(case.tokens), *_random_operands(case))
    return lacuna.tune(q, k, v, backward=case.backward, candidates=candidates, **arguments)


class AttentionContest(Contest):
    """`scratch` is an empty folder."""

    def __init__(self, case: Case, scratch: Path) -> None:
        self._case, self._mask, self._operands = case, case.mask(case.tokens), _random_operands(case)
        self._grad_out = torch.randn_like(self._operands[0]) if case.backward else None
        operands, arguments = _as_lacuna_takes(case, self._mask, *self._operands)

        def ours(database: Path | None, q: Tensor, k: Tensor, v: Tensor) -> Any:
            _use_database(database)
            return lacuna.attention(q, k, v, **arguments)

        databases = self._databases(scratch).items()
        entrants = {name: self._entrant(functools.partial(ours, path), operands) for name, path in databases}
        entrants |= {name: self._entrant(peer, self._operands) for name, peer in peers_for(case, self._mask).items()}
        tolerance = torch.finfo(case.dtype).eps * (_GRADIENT_TOLERANCE if case.backward else _TOLERANCE)
        super().__init__(entrants, tolerance, in_graphs=True)

    def _databases(self, scratch: Path) -> dict[str, Path | None]:
        fresh = scratch / "kernels.db"
        if self._case.portable:
            variant = self._case.ask("explain", "--arch=sm_80")["variant"]
            self._case.ask("build", f"--variant={variant}", f"--db={fresh}")
            return {"lacuna": fresh}
        # On the simulator the cost model's choice always wins, so a second compile would show nothing.
        return {"lacuna": None, "untuned": None if machine.is_simulated() else fresh}

    def _entrant(self, attention: Attention, operands: Sequence[Tensor]) -> Entrant:
        def both_passes() -> list[Tensor]:
            leaves = [x.detach().requires_grad_() for x in operands]
            out = attention(*leaves)
            return [out.detach(), *torch.autograd.grad(out, leaves, self._grad_out)]

        return both_passes if self._case.backward else lambda: [attention(*operands)]

    def make_judge(self) -> Callable[[Sequence[Tensor]], float]:
        q, k, v = self._operands
        return Reference(self._mask, q, k, v, self._grad_out).error

    def describe(self) -> Row:
        """The work that no kernel can avoid: two products for each pair, or seven with the backward pass."""
        case, (q, k, v) = self._case, self._operands
        pairs = pairs_in_blocks(case, self._mask, 128)
        products = int(pairs.sum()) * case.batch * case.heads // len(pairs) * (7 if case.backward else 2)
        moved = (2 * q.nbytes + k.nbytes + v.nbytes) * (3 if case.backward else 1)
        return {"target_ms": case.target_ms, "flops": 2 * products * case.dim, "bytes": moved}
