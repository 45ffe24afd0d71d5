"""The structs and constants of the C headers. A test compares every name, offset and value with the compiler's."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_uint32,
    c_void_p,
)
from typing import Any

MAX_INPUTS, MAX_LENGTH, NAME_BYTES = 8, 1 << 30, 64
PATTERN = 7
BF16, FP16 = range(2)
ATTENTION, BACKWARD, MERGE, APPEND, LINEAR = range(5)
FLOAT32_OUT, FP8_CACHE, ROLLING_CACHE, DROPOUT, DETERMINISTIC, PINNED, MIXED_BATCH = (1 << bit for bit in range(7))
FLOAT32_GATE = 128
INPUT_SCALAR, INPUT_FLAGS, INPUT_INTEGERS, INPUT_SEGMENTS, INPUT_LIST, INPUT_MASK, INPUT_FLOATS = range(7)
SHARED_BY_HEADS, PER_KV_HEAD, PER_HEAD = range(3)
CONTIGUOUS, ZIGZAG, STRIPED = range(3)


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Error(Structure):
    _fields_ = _fields((c_int, "status"), (c_char * 4096, "message"))


class Tensor(Structure):
    _fields_ = _fields((c_void_p, "data"), (c_int64, "batch_stride token_stride head_stride"))


class Input(Structure):
    _fields_ = _fields((c_void_p, "data"), (c_int64, "batch_stride head_stride row_stride"), (c_int32, "rows columns"))


class Tokens(Structure):
    _fields_ = _fields((c_int32, "capacity"), (c_void_p, "offsets lengths"), (c_int32, "total first"))


class Pages(Structure):
    _fields_ = _fields((c_void_p, "table starts last_lengths"), (c_int32, "stride count"))


class LayerShape(Structure):
    _fields_ = _fields((c_int32, "state_rows state_columns gate_columns out_gate_columns"))


class Call(Structure):
    _fields_ = _fields(
        (c_int32, "batch heads kv_heads"),
        (Tokens, "queries keys"),
        (Tensor, "q k v out lse"),
        (Input * MAX_INPUTS, "inputs"),
        (c_float, "scale"),
        (c_int32, "keep_empty_rows"),
        (Pages, "pages"),
        (c_int32, "rolling_keep"),
        (c_float, "k_scale v_scale dropout"),
        (c_void_p, "dropout_seed"),
        (Tensor, "grad_out grad_lse grad_q grad_k grad_v"),
        (c_void_p, "grad_sinks"),
        (Tensor, "other_out other_lse new_k new_v"),
        (LayerShape, "layer"),
        (Tensor, "gate out_gate state_in state_out"),
    )


class Problem(Structure):
    _fields_ = _fields(
        (c_int, "operation"),
        (c_char_p, "pattern parameters"),
        (c_int, "dtype"),
        (c_int32, "heads kv_heads dim value_dim page_size"),
        (c_uint32, "options"),
        (c_int32, "batch q_len k_len"),
    )


class InputDeclaration(Structure):
    _fields_ = _fields(
        (c_char * NAME_BYTES, "name"),
        (c_int, "kind sharing"),
        (c_int32, "query_block key_block entries weight_rows per_token"),
    )


class DeviceInfo(Structure):
    _fields_ = _fields(
        (c_char * 128, "name"),
        (c_int32, "arch sm_count shared_bytes_per_block shared_bytes_per_sm l2_bytes"),
        (c_bool, "simulated"),
    )


class Retention(Structure):
    _fields_ = _fields((c_int32, "keep back chunk"))


class Range(Structure):
    _fields_ = _fields((c_int32, "first end"))


class PlanDetails(Structure):
    _fields_ = _fields(
        (c_int, "origin"),
        (c_char_p, "origin_text variant gpu"),
        (c_double, "time_us"),
        (c_bool, "stale"),
        (Problem, "problem"),
        (c_int, "device"),
        (c_int32, "launch_count input_count"),
        (POINTER(InputDeclaration), "inputs"),
        (Retention, "retention"),
        (LayerShape, "layer"),
    )


class PatternDetails(Structure):
    _fields_ = _fields(
        (c_char_p, "name parameters defaults hash"),
        (c_int32, "input_count"),
        (POINTER(InputDeclaration), "inputs"),
        (c_int32, "sink_input"),
        (POINTER(c_char_p), "helpers"),
        (c_bool, "is_layer"),
        (c_int32, "usual_dim"),
    )


class LayerDetails(Structure):
    _fields_ = _fields(
        (LayerShape, "shape"),
        (c_int32, "input_count"),
        (InputDeclaration * MAX_INPUTS, "inputs"),
        (c_char * 128, "description"),
    )


class Slice(Structure):
    _fields_ = _fields((c_int32, "batch head"), (POINTER(Input), "inputs"))


class Counts(Structure):
    _fields_ = _fields((c_int64, "pairs empty_rows"))


class CompilerOptions(Structure):
    _fields_ = _fields((c_char_p, "db_path nvrtc_path"))


class Progress(Structure):
    _fields_ = _fields((c_char_p, "stage"), (c_int, "done total"), (c_double, "best_us"))


ProgressFunction = CFUNCTYPE(c_bool, POINTER(Progress), c_void_p)


class TuneOptions(Structure):
    _fields_ = _fields(
        (c_int, "device candidates"),
        (c_double, "deadline_s"),
        (c_bool, "again"),
        (ProgressFunction, "progress"),
        (c_void_p, "context"),
    )


class Trial(Structure):
    _fields_ = _fields(
        (c_char_p, "variant failure"), (c_double, "time_us tflops relative_error"), (c_bool, "is_default resumed")
    )


class Tuning(Structure):
    _fields_ = _fields(
        (DeviceInfo, "gpu"), (c_double, "flops bytes"), (c_int, "trial_count"), (POINTER(Trial), "trials")
    )


class Ring(Structure):
    _fields_ = _fields((c_int, "sharding"), (c_int32, "ranks rank"))


class Shard(Structure):
    _fields_ = _fields((c_int32, "rows phase stride"), (Range * 2, "pieces"))


class RingTransfer(Structure):
    _fields_ = _fields((c_int32, "peer rows range_count"), (POINTER(Range), "ranges"))


class RingCall(Structure):
    _fields_ = _fields(
        (Range, "queries keys"), (c_int32, "query_first key_first"), (c_bool, "first_for_queries first_for_keys")
    )


class RingStep(Structure):
    _fields_ = _fields((RingTransfer, "send receive"), (c_int32, "stripe call_count"), (RingCall * 4, "calls"))


class Layer(Structure):
    _fields_ = _fields((c_char * NAME_BYTES, "pattern parameters"), (c_int32, "cached_tokens first_alike"))


class Model(Structure):
    _fields_ = _fields(
        (c_char_p, "type note"),
        (c_bool, "causal"),
        (c_int, "dtype"),
        (c_int32, "heads kv_heads dim max_tokens reach"),
        (c_double, "scale"),
        (c_int32, "layer_count"),
        (POINTER(Layer), "layers"),
    )
