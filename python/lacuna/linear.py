"""Linear layers: recurrences with a state of fixed size, and attention over compressed keys."""

import functools
from collections.abc import Mapping
from ctypes import Array
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lacuna import _structs as c
from lacuna._launch import WHOLE, Launch, Places
from lacuna._library import invoke, library
from lacuna._pattern import PatternLike, bind
from lacuna._scripts import Script, Value, load_script
from lacuna._tensors import (
    Layout,
    autocast_dtype,
    describe,
    describe_lse,
    extents,
    has_usable_rows,
    is_head_first,
    is_traced,
    needs_derivative,
    new_rows,
    read_scale,
    require_device,
    require_tensors,
    with_usable_rows,
)


class Operands(NamedTuple):
    """A call's tensors."""

    q: Tensor
    k: Tensor
    v: Tensor
    gate: Tensor | None
    out_gate: Tensor | None
    state: Tensor | None
    offsets: Tensor | None
    lengths: Tensor | None
    weights: Mapping[str, Tensor]


class Options(NamedTuple):
    """A call's arguments other than tensors and the layer."""

    head_first: bool
    scale: float  # 0 means the script's
    flags: int  # of lacuna_problem.options: FLOAT32_OUT and PINNED


@functools.lru_cache(maxsize=256)
def _details(script: Script, dim: int, value_dim: int) -> c.LayerDetails:
    if not script.is_layer:
        raise ValueError(f"'{script.name}' is a mask, not a linear layer; use lacuna.attention")
    problem, details = c.Problem(operation=c.LINEAR, heads=1, dim=dim, value_dim=value_dim), c.LayerDetails()
    invoke(library.lacuna_layer_info, script.handle, problem, details)
    return details


def _describe_weights(launch: Launch, details: c.LayerDetails, given: Mapping[str, Tensor]) -> None:
    declarations: Array[c.InputDeclaration] = details.inputs
    names = [declared.name.decode() for declared in declarations[: details.input_count]]
    if given.keys() != set(names):
        raise ValueError(f"the layer takes the weights {names}, as tensors, but was given {list(given)}")
    for index, name in enumerate(names):
        declared, tensor = declarations[index], given[name]
        require_device(name, tensor, launch.device)
        rows, columns = declared.weight_rows, declared.entries
        if declared.sharing == c.PER_HEAD:
            columns *= launch.call.heads
            fits, wanted = tensor.numel() == columns, f"{declared.entries} for each of {launch.call.heads} heads"
        else:
            fits = tensor.ndim == 2 and tensor.shape[0] == rows and columns in (0, tensor.shape[1])
            wanted = f"{rows} rows of {columns or 'one weight for each token'}"
        if not fits:
            raise ValueError(f"{name} has shape {list(tensor.shape)}, but must hold {wanted}")
        columns = columns or tensor.shape[1]
        if tensor.dtype is not torch.float32 or not tensor.is_contiguous():
            tensor = launch.keep(tensor.float().contiguous())
        launch.call.inputs[index] = c.Input(tensor.data_ptr(), row_stride=columns, rows=rows, columns=columns)


def _describe_gate(launch: Launch, name: str, gate: Tensor | None, v: Tensor, columns: int) -> tuple[int, ...]:
    """A gate is laid out as v is. One with a single column has no axis for it."""
    shape = (*v.shape[:-1], columns) if columns > 1 else tuple(v.shape[:-1])
    if gate is None and not columns:
        return ()
    if gate is None or not columns or gate.shape != shape:
        found = "missing" if gate is None else f"of shape {list(gate.shape)}"
        raise ValueError(f"{name} is {found}, but this layer takes {f'one of {list(shape)}' if columns else 'none'}")
    require_device(name, gate, launch.device)
    if name == "gate" and gate.dtype is torch.float32:
        launch.options |= c.FLOAT32_GATE
    elif gate.dtype is not v.dtype:
        raise TypeError(f"{name} is {gate.dtype}, but must be {v.dtype}{' or torch.float32' * (name == 'gate')}")
    return launch.readable(gate) if columns > 1 else describe_lse(gate, launch.head_first)


def _state_shape(operands: Operands, head_first: bool, shape: c.LayerShape) -> tuple[int, int, int, int]:
    batch, _, heads, _ = extents(operands.v, head_first)
    batch = batch if operands.offsets is None else operands.offsets.numel() - 1
    return batch, heads, shape.state_rows, shape.state_columns


def _describe_state(state: Tensor) -> tuple[int, ...]:
    return describe(state, head_first=True)


def begin(script: Script, operands: Operands, options: Options) -> Launch:
    """Checks and describes all that a layer reads."""
    q, k, v, gate, out_gate, state, offsets, lengths, weights = operands
    details = _details(script, q.shape[-1], v.shape[-1])
    launch, recurs = Launch(q, options.head_first), details.shape.state_rows > 0
    launch.options = options.flags
    is_whole = offsets is None and lengths is None
    places = WHOLE if is_whole else Places(offsets, None, lengths, lengths)
    if recurs:
        launch.measure_recurrence(q, k, v, places)
    else:
        launch.measure(q, k, v, places)
    call = launch.call
    call.q, call.k, call.v = launch.readable(q), launch.readable(k), launch.readable(v)
    call.layer, call.scale = details.shape, options.scale
    call.gate = _describe_gate(launch, "gate", gate, v, details.shape.gate_columns)
    call.out_gate = _describe_gate(launch, "out_gate", out_gate, v, details.shape.out_gate_columns)
    _describe_weights(launch, details, weights)
    if state is not None:
        shape = _state_shape(operands, options.head_first, details.shape)
        if not recurs:
            raise ValueError(f"'{script.name}' has no state")
        if state.shape != shape or state.dtype is not torch.float32:
            raise ValueError(f"the state is {state.dtype} {list(state.shape)}, but must be torch.float32 {list(shape)}")
        require_device("the state", state, launch.device)
        call.state_in = _describe_state(launch.keep(with_usable_rows(state)))
    return launch


def _new_out(script: Script, operands: Operands, options: Options) -> Tensor:
    q, v = operands.q, operands.v
    like = v if _details(script, int(q.shape[-1]), int(v.shape[-1])).shape.state_rows else q
    return new_rows(like, v.shape[-1], torch.float32 if options.flags & c.FLOAT32_OUT else q.dtype)


def _new_state(script: Script, operands: Operands, options: Options) -> Tensor:
    """It has no elements if the layer has no state."""
    details = _details(script, int(operands.q.shape[-1]), int(operands.v.shape[-1]))
    return operands.q.new_empty(_state_shape(operands, options.head_first, details.shape), dtype=torch.float32)


def _run(script: Script, operands: Operands, options: Options, in_place: bool) -> tuple[Tensor, Tensor]:
    launch = begin(script, operands, options)
    out = _new_out(script, operands, options)
    state = operands.state if in_place and operands.state is not None else _new_state(script, operands, options)
    if in_place and not has_usable_rows(state):
        raise ValueError("a state that is updated in place needs rows that are contiguous and aligned to 16 bytes")
    launch.call.out = describe(out, options.head_first)
    if launch.call.layer.state_rows:
        launch.call.state_out = _describe_state(state)
    launch.run(script, c.LINEAR)
    return out, state


def _unflatten(source: str, parameters: str, names: str, *rest: Any) -> tuple[Script, Operands, Options]:
    *tensors, weights, head_first, scale, flags = rest
    operands = Operands._make([*tensors, dict(zip(names.split(), weights, strict=True))])
    return load_script(source, parameters), operands, Options(head_first, scale, flags)


@torch.library.custom_op(
    "lacuna::linear",
    mutates_args=(),
    schema="(str source, str parameters, str names, Tensor q, Tensor k, Tensor v, Tensor? gate, Tensor? out_gate, "
    "Tensor? state, Tensor? offsets, Tensor? lengths, Tensor[] weights, bool head_first, float scale, int flags) "
    "-> (Tensor, Tensor)",
)
def _operator(*arguments: Any) -> tuple[Tensor, Tensor]:
    return _run(*_unflatten(*arguments), in_place=False)


@_operator.register_fake
def _(*arguments: Any) -> tuple[Tensor, Tensor]:
    call = _unflatten(*arguments)
    return _new_out(*call), _new_state(*call)


def read_arguments(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    layer: PatternLike,
    *,
    gate: Tensor | None = None,
    out_gate: Tensor | None = None,
    state: Tensor | None = None,
    offsets: Tensor | None = None,
    lengths: Tensor | None = None,
    layout: Layout = "bhtd",
    scale: float | None = None,
    out_dtype: torch.dtype | None = None,
    batch_invariant: bool = False,
    inputs: Mapping[str, Tensor] | None = None,
    **arguments: Tensor | Value,
) -> tuple[str, str, Operands, Options]:
    """Sorts the arguments of `linear_attention`."""
    source, parameters, weights = bind(layer, arguments, inputs)
    optional = {"gate": gate, "out_gate": out_gate, "state": state, "offsets": offsets, "lengths": lengths}
    require_tensors(q=q, k=k, v=v, **{name: value for name, value in optional.items() if value is not None})
    if dtype := autocast_dtype(q):
        q, k, v = q.to(dtype), k.to(dtype), v.to(dtype)
        out_gate = None if out_gate is None else out_gate.to(dtype)
        gate = gate if gate is None or gate.dtype in (dtype, torch.float32) else gate.float()
    if out_dtype not in (None, torch.float32, q.dtype):
        raise TypeError(f"out_dtype is {out_dtype}, but must be torch.float32 or that of q")
    flags = (c.FLOAT32_OUT if out_dtype is torch.float32 else 0) | (c.PINNED if batch_invariant else 0)
    operands = Operands(q, k, v, gate, out_gate, state, offsets, lengths, weights)
    return source, parameters, operands, Options(is_head_first(layout), read_scale(scale), flags)


def linear_attention(
    q: Tensor, k: Tensor, v: Tensor, layer: PatternLike, *, in_place: bool = False, **arguments: Any
) -> tuple[Tensor, Tensor | None]:
    """Runs a linear layer over some tokens: a whole prompt, a further piece of one, or one step of decoding.

    Args:
        q: bf16 or fp16, on a GPU. [token, head, dim] if it is packed; else see `layout`.
        k: Like q.
        v: Like q, with a dim of its own. Its heads are a multiple of q's, and a group of them shares q and k.
            A layer that compresses its keys, such as linformer, takes q, k and v as `attention` does.
        layer: A shipped name, the path of a Lua file, Lua text, or a Pattern.
        in_place: Write the new state over `state`.
        **arguments: Those below; then the script's parameters, and as tensors its weights, best in float32.

    Keyword Args:
        gate: Laid out as v, with one number for each head, key channel or value channel. It may be float32.
        out_gate: Like v.
        state: float32 [batch, head, rows, columns], as an earlier call returned it. The default is zeros.
        offsets: [batch + 1], the first row of each sequence in packed tensors.
        lengths: [batch], the tokens in use. Other rows give zeros, and leave the state alone.
        layout: "bhtd" for [batch, head, token, dim], the default, or "bthd" for [batch, token, head, dim].
        scale: Multiplies q, in place of the script's scale.
        out_dtype: torch.float32 for a result that is not rounded.
        batch_invariant: A sequence's result has the same bits in any batch.
        inputs: The weights as a mapping, for names that cannot be keywords.

    Returns:
        The output, and the state after these tokens, or None if the layer has none.
    """
    source, parameters, operands, options = read_arguments(q, k, v, layer, **arguments)
    *tensors, weights = operands
    if needs_derivative(*[x for x in tensors if x is not None], *weights.values()):
        raise NotImplementedError(
            "linear layers have no gradients; call this under torch.no_grad(), or detach its inputs"
        )
    if in_place and operands.state is None:
        raise ValueError("in_place needs a state")
    if is_traced(q):
        out, state = _operator(source, parameters, " ".join(weights), *tensors, list(weights.values()), *options)
        state = operands.state.copy_(state) if in_place and operands.state is not None else state
    else:
        out, state = _run(load_script(source, parameters), operands, options, in_place)
    return out, state if state.shape[-1] else None
