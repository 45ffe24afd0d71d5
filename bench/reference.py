"""Attention in float64 from a case's PyTorch predicate, which every result must match before its time counts."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from bench.masks import Mask, seeded

_SCORES_AT_ONCE = 1 << 25
_END_ROWS, _RANDOM_ROWS = 160, 448


def relative_error(actual: Tensor, expected: Tensor) -> float:
    """In the Euclidean norm. It is NaN if any element is."""
    return float((actual.double() - expected).norm() / expected.norm())


def _attend(mask: Mask, head: int, rows: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yields a few rows at a time, and their output. The tensors are one head's [token, dim]."""
    keys = torch.arange(len(k), device=k.device)
    for some in rows.split(max(_SCORES_AT_ONCE // len(k), 1)):
        scores = q[some] @ k.T * q.shape[-1] ** -0.5
        counts = mask.count(head, some[:, None] + len(k) - len(q), keys[None])
        yield some, ((mask.score(scores) if mask.score else scores) + counts.double().log()).softmax(-1) @ v


class Reference:
    """Some of the last sequence's output, and given `grad_out`, all of the gradients for its last key head.

    The output is that of three heads, at both ends of the sequence and on random rows.
    """

    def __init__(self, mask: Mask, q: Tensor, k: Tensor, v: Tensor, grad_out: Tensor | None) -> None:
        q_len, heads = q.shape[1:3]
        self._ratio = heads // k.shape[2]
        ends = torch.arange(min(_END_ROWS, q_len))
        drawn = torch.randint(q_len, (_RANDOM_ROWS,), generator=seeded())
        self._rows = torch.cat([ends, q_len - 1 - ends, drawn]).unique().to(q.device)
        self._outputs = {}
        for head in {0, (heads // 2 + 1) % heads, heads - 1}:
            operands = q[-1, :, head].double(), *(x[-1, :, head // self._ratio].double() for x in (k, v))
            self._outputs[head] = torch.cat([out for _, out in _attend(mask, head, self._rows, *operands)])
        self._gradients = [] if grad_out is None else self._differentiate(mask, heads, (q, k, v), grad_out)

    def _last_group(self, q: Tensor, k: Tensor, v: Tensor) -> list[Tensor]:
        return [q[-1, :, -self._ratio :], k[-1, :, -1], v[-1, :, -1]]

    def _differentiate(self, mask: Mask, heads: int, operands: Sequence[Tensor], grad_out: Tensor) -> list[Tensor]:
        q, k, v = leaves = [x.double().requires_grad_() for x in self._last_group(*operands)]
        rows = torch.arange(len(q), device=q.device)
        for index, head in enumerate(range(heads - self._ratio, heads)):
            for some, out in _attend(mask, head, rows, q[:, index], k, v):
                out.backward(grad_out[-1, some, head].double())
        return [leaf.grad for leaf in leaves if leaf.grad is not None]

    def error(self, results: Sequence[Tensor]) -> float:
        """The worst relative error of the output and of any gradients of q, k and v, which follow it."""
        pairs = [(results[0][-1, self._rows, head], expected) for head, expected in self._outputs.items()]
        if self._gradients:
            pairs += zip(self._last_group(*results[1:]), self._gradients, strict=True)
        return float(torch.tensor([relative_error(*pair) for pair in pairs]).max())
