"""Reads the mask that a model asks Transformers for, without ever evaluating it.

Transformers composes a mask from a few closures. Each one that is known here becomes a bound or a pattern's input.
Any other is refused.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedConfig
from transformers import masking_utils as masking
from transformers.utils.import_utils import is_tracing

MaskFunction = Callable[..., Any]

_NOTHING = torch.empty(0, device="cpu")
_KINDS = {
    function.__code__: kind
    for kind, function in {
        "causal": masking.causal_mask_function,
        "all": masking.bidirectional_mask_function,
        "and": masking.and_masks(),
        "or": masking.or_masks(),
        "window": masking.sliding_window_overlay(0),
        "radius": masking.sliding_window_bidirectional_overlay(0),
        "images": masking.blockwise_overlay(_NOTHING),
        "documents": masking.packed_sequence_mask_function(_NOTHING),
        "restarted": masking.remap_positions_for_packed_sequence(masking.causal_mask_function, _NOTHING),
    }.items()
}


@dataclass
class Mask:
    """What a layer gets in place of a 4-D mask. Positions count from the first key that the layer is given."""

    causal: bool = False
    reach: int | None = None  # the farthest that a key lies from its query
    padding: dict[str, Tensor] = field(default_factory=dict)  # the inputs of padded.lua
    documents: Tensor | None = None  # offsets
    images: Tensor | None = None  # each image's first token and the token after its last
    k_lengths: Tensor | None = None  # of a static cache
    ndim: int = 4  # Transformers asks, when `generate` hands a finished mask back to it.


def refusal(reason: str) -> ValueError:
    """The error for a mask that Lacuna cannot honour."""
    return ValueError(f'attn_implementation="lacuna" cannot honour this mask: {reason}. Use "sdpa" or "eager".')


def _kind(function: MaskFunction) -> str | None:
    return _KINDS.get(getattr(function, "__code__", None))  # type: ignore[arg-type]


def _captured(function: Any, name: str) -> Any:
    return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents


def _read_terms(function: MaskFunction, terms: dict[str, Any]) -> None:
    """Adds the terms of a conjunction, by kind."""
    kind = _kind(function)
    branches: Any = _captured(function, "mask_functions") if kind in ("and", "or") else ()
    if kind == "and":
        for branch in branches:
            _read_terms(branch, terms)
    elif kind == "restarted":  # It comes with "documents", inside which it changes no distance.
        _read_terms(_captured(function, "mask_function"), terms)
    elif kind == "or" and [_kind(branch) for branch in branches] == ["causal", "images"]:
        terms["causal"], terms["images"] = True, _captured(branches[1], "block_sequence_ids")
    elif kind in ("causal", "all"):
        terms[kind] = True
    elif kind in ("window", "radius") and kind not in terms:
        terms[kind] = _captured(function, "sliding_window")
    elif kind == "documents":
        terms[kind] = _captured(function, "packed_sequence_mask")
    else:
        raise refusal(f"it uses {getattr(function, '__qualname__', function)} in a way that Lacuna does not know")


def padding_inputs(real: Tensor) -> dict[str, Tensor]:
    """The inputs of padded.lua, from booleans [batch, key]; none if no key is padding. It waits for the device once."""
    if is_tracing(real):
        return {"real": real}
    first = real.byte().argmax(1).int()
    stop = first + real.sum(1, dtype=torch.int32)
    positions = torch.arange(real.shape[1], device=real.device)
    one_run = real == ((first[:, None] <= positions) & (positions < stop[:, None]))
    has_no_padding, has_no_holes = torch.stack([real.all(), one_run.all()]).tolist()
    if has_no_padding:
        return {}
    return {"first": first, "stop": stop} if has_no_holes else {"real": real}


def _document_offsets(ids: Tensor) -> Tensor:
    """From each token's document, counted up from 0. There is room for one a token, so no count is read back."""
    documents = torch.arange(ids.shape[1] + 1, device=ids.device).repeat(ids.shape[0], 1)
    return torch.searchsorted(ids.contiguous(), documents, out_int32=True)


def _image_offsets(ids: Tensor) -> Tensor | None:
    """From each token's image, or -1 for text. Unused offsets make empty images at the end."""
    if not is_tracing(ids) and not (ids >= 0).any():
        return None
    tokens = ids.shape[1]
    framed = torch.nn.functional.pad(ids, (1, 1), value=-1)
    before, after, positions = framed[:, :-1], framed[:, 1:], torch.arange(tokens + 1, device=ids.device)
    edges = [torch.where((before != after) & (side >= 0), positions, tokens) for side in (before, after)]
    return torch.cat(edges, 1).sort(1).values.int()


def describe_mask(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: int | Tensor,
    kv_offset: int,
    mask_function: MaskFunction,
    attention_mask: Tensor | Mask | None,
    config: PreTrainedConfig,
    device: torch.device,
    **_: Any,
) -> Mask:
    """Stands where Transformers would build a mask, once for each kind of layer in a forward pass."""
    if isinstance(attention_mask, Mask):
        return attention_mask
    if config.model_type in ("longformer", "big_bird"):
        raise ValueError(f"{config.model_type} has no attn_implementation; call lacuna.transformers.convert(model)")
    terms: dict[str, Any] = {}
    _read_terms(mask_function, terms)
    mask, keys = Mask(causal="causal" in terms), slice(kv_offset, kv_offset + kv_length)
    if ("radius" if mask.causal else "window") in terms:
        raise refusal("it joins a one-sided bound with a two-sided one")
    mask.reach = terms["window"] - 1 if "window" in terms else terms.get("radius")

    if attention_mask is not None:
        if attention_mask.ndim != 2:
            raise refusal(f"attention_mask has shape {list(attention_mask.shape)}, not [batch, token]")
        real = masking.prepare_padding_mask(attention_mask, kv_length, kv_offset)
        assert real is not None
        mask.padding = padding_inputs(real[:, keys])
    if "documents" in terms:
        mask.documents = _document_offsets(terms["documents"])
    if "images" in terms and q_length > 1:
        mask.images = _image_offsets(terms["images"][:, keys])
    used = q_offset + q_length - kv_offset
    if isinstance(used, Tensor) or used != kv_length:
        mask.k_lengths = torch.zeros(batch_size, dtype=torch.int32, device=device) + used
    return mask
