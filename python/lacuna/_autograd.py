"""Attention with gradients, in two forms: a light autograd.Function for eager mode, and operators for tracing."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from lacuna import _kernels
from lacuna._kernels import Operands, Options, Results
from lacuna._launch import Places
from lacuna._scripts import Script, load_script
from lacuna._tensors import new_lse


def _save(ctx: Any, script: Script, operands: Operands, options: Options, output: tuple[Tensor, Tensor]) -> None:
    for name, tensor in operands.inputs.items():
        if tensor.requires_grad and name != script.sinks:
            raise ValueError(f"the input '{name}' requires a gradient, but only sink logits get one; detach it")
    ctx.script, ctx.names, ctx.options = script, tuple(operands.inputs), options
    ctx.save_for_backward(*output, *operands[:3], operands.seed, *operands.places, *operands.inputs.values())
    ctx.set_materialize_grads(False)


def _gradients(
    ctx: Any, grad_out: Tensor | None, grad_lse: Tensor | None, backward: Callable[[Operands, Results], list[Tensor]]
) -> tuple[list[Tensor], list[Tensor | None]]:
    """The gradients of q, k and v, and those of the inputs."""
    out, lse, q, k, v, seed, *rest = ctx.saved_tensors
    places, inputs = rest[: len(Places._fields)], dict(zip(ctx.names, rest[len(Places._fields) :], strict=True))
    results = Results(out, lse, torch.zeros_like(out) if grad_out is None else grad_out, grad_lse)
    gradients = backward(Operands(q, k, v, inputs, Places(*places), seed), results)
    return gradients[:3], [gradients[3].to(x.dtype) if name == ctx.script.sinks else None for name, x in inputs.items()]


class _FirstDerivatives(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, compute: Callable[[], list[Tensor]], *_: Tensor | None) -> tuple[Tensor, ...]:
        return tuple(compute())

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> None:
        raise NotImplementedError("Lacuna's attention has no second derivative")


def first_derivatives(compute: Callable[[], list[Tensor]], results: Results) -> list[Tensor]:
    """Runs a backward pass. Under create_graph, differentiating what it gives is an error.

    PyTorch's once_differentiable would treat it as a constant, in silence, unless grad_out requires a gradient too.
    """
    return list(_FirstDerivatives.apply(compute, *results)) if torch.is_grad_enabled() else compute()


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, arguments: tuple[Script, Operands, Options], *_: Tensor) -> tuple[Tensor, Tensor]:
        output = _kernels.forward_with_lse(*arguments)
        _save(ctx, *arguments, output)
        return output

    @staticmethod
    def backward(ctx: Any, grad_out: Tensor | None, grad_lse: Tensor | None) -> tuple[Tensor | None, ...]:
        def run(operands: Operands, results: Results) -> list[Tensor]:
            return first_derivatives(lambda: _kernels.backward(ctx.script, operands, ctx.options, results), results)

        of_qkv, of_inputs = _gradients(ctx, grad_out, grad_lse, run)
        return None, *of_qkv, *of_inputs


def eager_attention(script: Script, operands: Operands, options: Options) -> tuple[Tensor, Tensor]:
    """The output and its log-sum-exp. The pattern is the one loaded now, even if its file changes before backward."""
    output: tuple[Tensor, Tensor] = _Attention.apply(
        (script, operands, options), *operands[:3], *operands.inputs.values()
    )
    return output


_ARGUMENTS = (
    "Tensor q, Tensor k, Tensor v, Tensor[] inputs, Tensor? seed, str source, str parameters, str input_names, "
    + "".join(f"Tensor? {name}, " for name in Places._fields)
    + "bool head_first, float scale, float dropout, int flags, int? rolling_keep, float k_scale, float v_scale"
)


def _flatten(source: str, parameters: str, operands: Operands, options: Options) -> tuple[Any, ...]:
    q, k, v, inputs, places, seed = operands
    return q, k, v, list(inputs.values()), seed, source, parameters, " ".join(inputs), *places, *options


def _unflatten(arguments: Sequence[Any]) -> tuple[Script, Operands, Options]:
    q, k, v, inputs, seed, source, parameters, names, *rest = arguments
    places, options = Places(*rest[: len(Places._fields)]), Options(*rest[len(Places._fields) :])
    operands = Operands(q, k, v, dict(zip(names.split(), inputs, strict=True)), places, seed)
    return load_script(source, parameters), operands, options


@torch.library.custom_op("lacuna::attention", mutates_args=(), schema=f"({_ARGUMENTS}) -> (Tensor, Tensor)")
def _forward_operator(*arguments: Any) -> tuple[Tensor, Tensor]:
    return _kernels.forward_with_lse(*_unflatten(arguments))


@_forward_operator.register_fake
def _(*arguments: Any) -> tuple[Tensor, Tensor]:
    _, operands, options = _unflatten(arguments)
    return _kernels.new_out(operands.q, operands.v, options), new_lse(operands.q)


@torch.library.custom_op(
    "lacuna::attention_backward",
    mutates_args=(),
    schema=f"(Tensor out, Tensor lse, Tensor grad_out, Tensor? grad_lse, {_ARGUMENTS}) -> Tensor[]",
)
def _backward_operator(*arguments: Any) -> list[Tensor]:
    return _kernels.backward(*_unflatten(arguments[4:]), Results(*arguments[:4]))


@_backward_operator.register_fake
def _(*arguments: Any) -> list[Tensor]:
    script, (q, k, v, inputs, *_), _ = _unflatten(arguments[4:])
    of_sinks = [inputs[script.sinks].new_empty(inputs[script.sinks].shape, dtype=torch.float32)] if script.sinks else []
    return _kernels.new_gradients(q, k, v) + of_sinks


def _save_operator(ctx: Any, inputs: Sequence[Any], output: tuple[Tensor, Tensor]) -> None:
    ctx.pattern, ctx.argument_count = inputs[5:7], len(inputs)
    _save(ctx, *_unflatten(inputs), output)


def _differentiate_operator(ctx: Any, grad_out: Tensor | None, grad_lse: Tensor | None) -> tuple[Any, ...]:
    def run(operands: Operands, results: Results) -> list[Tensor]:
        source, parameters = ctx.pattern
        return list(_backward_operator(*results, *_flatten(source, parameters, operands, ctx.options)))

    of_qkv, of_inputs = _gradients(ctx, grad_out, grad_lse, run)
    return *of_qkv, of_inputs, *[None] * (ctx.argument_count - 4)


_forward_operator.register_autograd(_differentiate_operator, setup_context=_save_operator)


def traced_attention(source: str, parameters: str, operands: Operands, options: Options) -> tuple[Tensor, Tensor]:
    """The output and its log-sum-exp, as one node of a graph."""
    out, lse = _forward_operator(*_flatten(source, parameters, operands, options))
    return out, lse
