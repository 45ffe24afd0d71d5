"""A model's attention layers: their patterns, which the C library reads from the config, and running one."""

import json
from ctypes import POINTER, byref, c_size_t
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig

from lacuna import _structs as c
from lacuna._attention import attention
from lacuna._library import invoke, library
from lacuna.transformers._masks import Mask, refusal

_PADDED = str(Path(__file__).with_name("padded.lua"))


class Layer(NamedTuple):
    """A shipped pattern with its parameters, and what multiplies q . k."""

    pattern: str
    parameters: dict[str, str]
    scale: float
    causal: bool

    def reach(self) -> int | None:
        """The farthest that a key lies from its query."""
        window = self.parameters.get("window", "none")
        if window == "none":
            return None
        return int(window) - 1 if self.causal else int(window) // 2


def read_layers(config: PreTrainedConfig, **overrides: object) -> list[Layer]:
    """Raises if the model's family, or one of its attention settings, is unknown."""
    text, handle = json.dumps(config.to_dict() | overrides, default=str).encode(), POINTER(c.Model)()
    invoke(library.lacuna_model_parse, text, c_size_t(len(text)), 1, byref(handle))
    model, layers = handle.contents, []
    for layer in model.layers[: model.layer_count]:
        parameters = dict(setting.split("=") for setting in layer.parameters.decode().split())
        layers.append(Layer(layer.pattern.decode(), parameters, model.scale, model.causal))
    library.lacuna_model_free(handle)
    return layers


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _layer_of(module: Any, causal: bool, reach: int | None) -> tuple[Any, ...]:
    """The module's Layer. The config is read again when the mask stops agreeing with it, as after an edit."""
    layer = getattr(module, "_lacuna_layer", None)
    if layer is None or (layer.causal, layer.reach()) != (causal, reach):
        layer = module._lacuna_layer = read_layers(module.config)[module.layer_idx]
        if (layer.causal, layer.reach()) != (causal, reach):
            raise refusal(f"it has {causal=} and {reach=}, but the config gives {layer.pattern} {layer.parameters}")
    return tuple(layer)


def attend(q: Tensor, k: Tensor, v: Tensor, layer: Layer, mask: Mask, **arguments: Any) -> Tensor:
    """Runs a layer's pattern, narrowed by the mask's padding or documents, or widened by its images."""
    pattern, tensors = layer.pattern, {"k_lengths": mask.k_lengths}
    arguments |= layer.parameters
    if mask.images is not None:
        if pattern not in ("causal", "sliding_window") or mask.documents is not None:
            raise refusal("images go only with plain causal layers, and not with packed sequences")
        pattern, tensors["images"] = "gemma3_images", mask.images
    if mask.documents is not None:
        pattern, arguments["inner"], tensors["documents"] = "documents", pattern, mask.documents
    elif mask.padding:
        pattern, arguments["inner"], arguments["holes"] = _PADDED, pattern, "real" in mask.padding
        tensors |= mask.padding
    # A model that is spread over several GPUs makes its mask on the first.
    arguments |= {name: tensor.to(q.device) for name, tensor in tensors.items() if tensor is not None}
    out: Tensor = attention(q, k, v, pattern, scale=layer.scale, **arguments)
    return out


def attention_forward(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: object,
    *,
    dropout: float = 0.0,
    scaling: float | None = None,
    s_aux: Tensor | None = None,
    deterministic: bool | None = None,
    cu_seq_lens_q: Tensor | None = None,
    output_attentions: bool | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Transformers' attention interface: it takes [batch, head, token, dim] and gives [batch, token, head, dim]."""
    if not isinstance(attention_mask, Mask):
        found = "no mask" if attention_mask is None else "a ready-made mask"
        raise refusal(f"{type(module).__name__} got {found}, where Lacuna takes [batch, token] padding or position_ids")
    if output_attentions:
        raise ValueError('Lacuna never forms the attention weights; for output_attentions, use "eager"')
    mask = attention_mask
    if cu_seq_lens_q is not None:
        if mask.padding or query.shape[0] != 1 or query.shape[2] != key.shape[2]:
            raise refusal("cu_seq_lens_q needs one row of tokens, with no padding and an empty cache")
        mask = replace(mask, documents=cu_seq_lens_q)
    pattern, parameters, scale, causal = _layer_of(module, mask.causal, mask.reach)
    layer = Layer(pattern, parameters, scaling or scale, causal)
    inputs = None if s_aux is None else {"sinks": s_aux}
    out = attend(query, key, value, layer, mask, inputs=inputs, dropout=dropout, deterministic=bool(deterministic))
    return out.transpose(1, 2).contiguous(), None
