"""Longformer and BigBird, whose attention does not go through Transformers' interface, so `convert` replaces it."""

import functools
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig
from transformers.models.big_bird.modeling_big_bird import BigBirdAttention, BigBirdModel
from transformers.models.longformer.modeling_longformer import LongformerModel, LongformerSelfAttention

from lacuna._attention import attention
from lacuna.transformers._layers import Layer, attend, read_layers
from lacuna.transformers._masks import Mask, padding_inputs

CONVERTED = "lacuna_converted"
Model = TypeVar("Model", bound=nn.Module)

_LONGFORMER_GLOBAL = str(Path(__file__).with_name("longformer_global.lua"))


def mask_of_converted(config: PreTrainedConfig, attention_mask: Tensor, dtype: torch.dtype, **_: Any) -> Tensor | Mask:
    """Stands where these models would build a whole mask. Longformer uses only its first row."""
    if config.model_type == "longformer":
        return ~attention_mask[:, None, None, :] * attention_mask.new_full((), torch.finfo(dtype).min, dtype=dtype)
    return Mask(padding=padding_inputs(attention_mask))


def _project(hidden: Tensor, heads: int, *projections: nn.Module) -> list[Tensor]:
    return [projection(hidden).unflatten(-1, (heads, -1)) for projection in projections]


def _refuse_weights(output_attentions: bool | None) -> None:
    if output_attentions:
        raise ValueError("Lacuna never forms the attention weights, so a converted model has no output_attentions")


class _LongformerSelfAttention(LongformerSelfAttention):
    lacuna_layer: Layer

    def forward(
        self,
        hidden_states: Tensor,
        attention_mask: Any = None,
        is_index_masked: Any = None,
        is_index_global_attn: Any = None,
        is_global_attn: Any = None,
        output_attentions: bool = False,
    ) -> tuple[Tensor]:
        _refuse_weights(output_attentions)
        inputs = {"global": is_index_global_attn, "padding": is_index_masked}
        shared: dict[str, Any] = {"layout": "bthd", "inputs": inputs, "dropout": self.dropout * self.training}
        q, k, v = _project(hidden_states, self.num_heads, self.query, self.key, self.value)
        out = attend(q, k, v, self.lacuna_layer, Mask(), padded=True, **shared)
        if is_global_attn:
            # Projecting every token's global query costs less than reading the number of global tokens back.
            q, k, v = _project(hidden_states, self.num_heads, self.query_global, self.key_global, self.value_global)
            global_rows = attention(q, k, v, _LONGFORMER_GLOBAL, **shared)
            out = torch.where(is_index_global_attn[..., None, None], global_rows, out)
        return (out.flatten(2),)


def _draw_random_blocks(sparse: Any, tokens: int) -> Tensor:
    """[head, block, entry], by the layer's own draws. Its first and last blocks see everything, and draw none."""
    heads, block, count = sparse.num_attention_heads, sparse.block_size, sparse.num_random_blocks
    users_state = np.random.get_state()
    np.random.seed(sparse.seed)
    if tokens in (1024, 3072, 4096):
        longest = sparse.max_seqlen
        draw = functools.partial(sparse._bigbird_block_rand_mask, longest, longest, block, block, count, last_idx=1024)
        lists = [draw()[: tokens // block - 2] for _ in range(heads)]
    else:
        plan = sparse._get_rand_attn_plan(tokens, block, count)
        lists = sparse._bigbird_block_rand_mask_with_head(tokens, tokens, block, block, heads, *plan)
    np.random.set_state(users_state)
    return nn.functional.pad(torch.from_numpy(np.stack(lists)).int(), (0, 0, 1, 1), value=-1)


class _BigBirdAttention(BigBirdAttention):
    """The model swaps `self.self` when it changes between sparse and full attention, so this replaces its owner."""

    lacuna_layers: dict[str, Layer]  # for each attention type
    random_blocks: dict[tuple[int, torch.device], Tensor]  # the draws depend only on the layer and the length

    def forward(
        self,
        hidden_states: Tensor,
        attention_mask: Any = None,
        to_mask: Any = None,
        output_attentions: bool | None = None,
        **_: Any,
    ) -> tuple[Tensor, None]:
        _refuse_weights(output_attentions)
        inner, layer = self.self, self.lacuna_layers[self.attention_type]
        q, k, v = _project(hidden_states, inner.num_attention_heads, inner.query, inner.key, inner.value)
        if self.attention_type == "original_full":
            out = attend(q, k, v, layer, attention_mask, layout="bthd", dropout=inner.dropout.p * self.training)
        else:
            real = to_mask[:, 0, 0] != 0
            draws = {"given": True, "inputs": {"random": self._random_blocks(q)}} if self.training else {}
            out = attend(q, k, v, layer, Mask(padding=padding_inputs(real)), layout="bthd", **draws)
            out = out * real[..., None, None]
        return self.output(out.flatten(2), hidden_states), None

    def _random_blocks(self, q: Tensor) -> Tensor:
        key = q.shape[1], q.device
        if key not in self.random_blocks:
            self.random_blocks[key] = _draw_random_blocks(self.self, q.shape[1]).to(q.device)
        return self.random_blocks[key]


def _convert_longformer(model: Any) -> None:
    for block, layer in zip(model.encoder.layer, read_layers(model.config), strict=True):
        block.attention.self.__class__ = _LongformerSelfAttention
        block.attention.self.lacuna_layer = layer


def _convert_big_bird(model: Any) -> None:
    if model.config.is_decoder:
        raise ValueError("a BigBird decoder has full causal attention only, and cannot be converted")
    layers = {kind: read_layers(model.config, attention_type=kind)[0] for kind in ("block_sparse", "original_full")}
    for block in model.encoder.layer:
        block.attention.__class__ = _BigBirdAttention
        block.attention.lacuna_layers, block.attention.random_blocks = layers, {}


def convert(model: Model) -> Model:
    """Makes each Longformer or BigBird in `model` run on Lacuna, in place. Its weights and their names stay."""
    found = [module for module in model.modules() if isinstance(module, LongformerModel | BigBirdModel)]
    if not found:
        raise ValueError(f'{type(model).__name__} holds no Longformer or BigBird; use attn_implementation="lacuna"')
    for module in found:
        (_convert_longformer if isinstance(module, LongformerModel) else _convert_big_bird)(module)
        module.config._attn_implementation = CONVERTED
    return model
