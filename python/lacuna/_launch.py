"""Launch: checks that a call's tensors agree, describes them, and runs the plan that fits them."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from lacuna import _structs as c
from lacuna._device import ordinal_of
from lacuna._inputs import Declaration, describe_inputs
from lacuna._plans import Shape, get_plan
from lacuna._scripts import Script
from lacuna._tensors import as_int32, describe, extents, require_device, with_usable_rows

_DTYPES = {torch.bfloat16: c.BF16, torch.float16: c.FP16}
_DECODING_QUERIES = 16  # see LACUNA_MIXED_BATCH


class Places(NamedTuple):
    """Where the tokens of each sequence lie. All are integer tensors on the device."""

    q_offsets: Tensor | None = None
    k_offsets: Tensor | None = None
    q_lengths: Tensor | None = None
    k_lengths: Tensor | None = None
    page_table: Tensor | None = None
    page_starts: Tensor | None = None
    last_page_lengths: Tensor | None = None


WHOLE = Places()  # every sequence fills its tensor


def dtype_code(dtype: torch.dtype) -> int:
    """The lacuna_dtype."""
    if dtype not in _DTYPES:
        raise TypeError(f"the tensors are {dtype}, but must be torch.bfloat16 or torch.float16; cast, or use autocast")
    return _DTYPES[dtype]


class Launch:
    """One run in the making: set tensors and other fields of `call`, add to `options`, then `run`.

    `q` stands for whatever is laid out as the queries are. Its heads are those of the call.
    """

    __slots__ = ("_alive", "call", "device", "head_first", "options", "ordinal", "shape")

    def __init__(self, q: Tensor, head_first: bool) -> None:
        self.ordinal, self.device, self.head_first = ordinal_of(q), q.device, head_first
        self.call, self.options = c.Call(), 0
        self._alive: list[Tensor] = []

    def measure(self, q: Tensor, k: Tensor, v: Tensor, places: Places = WHOLE) -> None:
        """Sets `shape`, and the call's sizes and places."""
        call, head_first = self.call, self.head_first
        batch, q_len, heads, dim = extents(q, head_first)
        entries, k_len, kv_heads, k_dim = extents(k, head_first)
        v_extents = extents(v, head_first)
        if k_dim != dim or v_extents[:3] != (entries, k_len, kv_heads) or not kv_heads or heads % kv_heads:
            raise self._mismatch(q, k, v, "k needs q's dim and a divisor of its heads, and v needs k's other sizes")
        if v_extents[3] > dim:
            raise self._mismatch(q, k, v, "v's dim may be smaller than k's, but not larger")
        if q_len > c.MAX_LENGTH or k_len > c.MAX_LENGTH:  # ctypes would cut them to 32 bits
            raise self._mismatch(q, k, v, "a tensor holds at most 2^30 tokens")
        if k.device != self.device or v.device != self.device:
            raise ValueError(f"q, k and v are on '{q.device}', '{k.device}' and '{v.device}', not on one device")
        dtype, k_dtype = q.dtype, k.dtype
        if k_dtype is torch.float8_e4m3fn and v.dtype is k_dtype:
            self.options |= c.FP8_CACHE
        elif k_dtype is not dtype or v.dtype is not dtype:
            raise TypeError(f"q, k and v are {dtype}, {k_dtype} and {v.dtype}; k and v must match q, or be e4m3fn")

        page_size = 0
        call.batch, call.heads, call.kv_heads = batch, heads, kv_heads
        call.queries.capacity, call.keys.capacity = q_len, k_len
        if places is not WHOLE or q.ndim != 4 or k.ndim != 4:
            batch, q_len = self._place_queries(q, places)
            if places.page_table is None:
                entries, k_len = self._place_keys(q, k, places)
            else:
                page_size, k_len = k_len, self._place_pages(k, places.page_table, places)
                entries = batch
        if entries != batch:
            raise self._mismatch(q, k, v, f"q holds {batch} sequences, and k holds {entries}")
        self.shape = Shape(dtype_code(dtype), heads, kv_heads, dim, v_extents[3], page_size, batch, q_len, k_len)

    def measure_recurrence(self, q: Tensor, k: Tensor, v: Tensor, places: Places) -> None:
        """Like `measure`, for a linear layer: all tensors have the same tokens, and it is v that has the most heads."""
        call = self.call
        batch, tokens, heads, value_dim = extents(v, self.head_first)
        q_batch, q_tokens, groups, dim = extents(q, self.head_first)
        if k.shape != q.shape or (q.ndim, q_batch, q_tokens) != (v.ndim, batch, tokens) or not groups or heads % groups:
            raise self._mismatch(q, k, v, "k needs q's shape, and v needs q's tokens and a multiple of its heads")
        require_device("k", k, self.device)
        require_device("v", v, self.device)
        if k.dtype is not q.dtype or v.dtype is not q.dtype:
            raise TypeError(f"q, k and v are {q.dtype}, {k.dtype} and {v.dtype}, but must have one dtype")
        if (q.ndim == 3) != (places.q_offsets is not None):
            raise ValueError("offsets go with packed tensors, [token, head, dim], and they need them")
        call.batch, call.heads, call.kv_heads, call.queries.capacity = batch, heads, groups, tokens
        if places is not WHOLE:
            batch, tokens = self._place_queries(q, Places(q_offsets=places.q_offsets, q_lengths=places.q_lengths))
        self.shape = Shape(dtype_code(q.dtype), heads, groups, dim, value_dim, 0, batch, tokens, tokens)

    def _mismatch(self, q: Tensor, k: Tensor, v: Tensor, rule: str) -> ValueError:
        layout = "bhtd" if self.head_first else "bthd"
        return ValueError(f"q is {list(q.shape)}, k is {list(k.shape)} and v is {list(v.shape)} in {layout=}: {rule}")

    def _indices(self, name: str, tensor: Tensor | None, length: int) -> int | None:
        """The address of an array of `length` int32."""
        if tensor is None:
            return None
        require_device(name, tensor, self.device)
        if tensor.shape != (length,):
            raise ValueError(f"{name} has shape {list(tensor.shape)}, but must be [{length}]")
        self._alive.append(as_int32(name, tensor).contiguous())
        return self._alive[-1].data_ptr()

    def _place_queries(self, q: Tensor, places: Places) -> tuple[int, int]:
        """Returns the batch and a typical length."""
        call, queries, offsets = self.call, self.call.queries, places.q_offsets
        if (q.ndim == 3) != (offsets is not None):
            raise ValueError("q_offsets goes with packed queries, [token, head, dim], and they need it")
        typical = queries.capacity
        if offsets is not None:
            require_device("q_offsets", offsets, self.device)
            batch = call.batch = max(offsets.numel() - 1, 1)
            queries.offsets = self._indices("q_offsets", offsets, batch + 1)
            typical = -(-queries.capacity // batch)
            # Against a cache, a few long prompts may share the batch with many sequences that decode.
            # A pinned plan has one variant whatever the batch holds.
            may_mix = (places.page_table is not None or places.k_lengths is not None) and not self.options & c.PINNED
            if may_mix and batch > 1 and queries.capacity - (batch - 1) > _DECODING_QUERIES:
                self.options |= c.MIXED_BATCH
                typical = queries.capacity - (batch - 1)
        queries.lengths = self._indices("q_lengths", places.q_lengths, call.batch)
        return call.batch, typical

    def _place_keys(self, q: Tensor, k: Tensor, places: Places) -> tuple[int, int]:
        """Returns the sequences that the keys hold, and a typical length."""
        keys, batch, offsets = self.call.keys, self.call.batch, places.k_offsets
        if offsets is None and k.ndim == 3 and k.shape[0] == q.shape[0]:
            offsets = places.q_offsets
        if (k.ndim == 3) != (offsets is not None):
            raise ValueError("k_offsets goes with packed keys, [token, head, dim], and they need it")
        if places.page_starts is not None or places.last_page_lengths is not None:
            raise ValueError("page_starts and last_page_lengths need a page_table")
        keys.offsets = self._indices("k_offsets", offsets, batch + 1)
        keys.lengths = self._indices("k_lengths", places.k_lengths, batch)
        return (k.shape[0], keys.capacity) if offsets is None else (batch, -(-keys.capacity // batch))

    def _place_pages(self, k: Tensor, table: Tensor, places: Places) -> int:
        """Returns a typical length."""
        call, pages, page_size = self.call, self.call.pages, self.call.keys.capacity
        if k.ndim != 4 or places.k_offsets is not None:
            raise ValueError("paged keys have four dimensions, with pages in place of the batch, and no k_offsets")
        require_device("page_table", table, self.device)
        pages.count = k.shape[0]
        call.keys.lengths = self._indices("the cache's lengths", places.k_lengths, call.batch)
        pages.last_lengths = self._indices("last_page_lengths", places.last_page_lengths, call.batch)
        if places.page_starts is not None:
            pages.starts = self._indices("page_starts", places.page_starts, call.batch + 1)
            pages.table = self._indices("page_table", table, table.numel())
            call.keys.capacity = min(table.numel() * page_size, c.MAX_LENGTH)
            return int(call.keys.capacity // max(call.batch, 1))
        if table.ndim != 2 or table.shape[0] != call.batch:
            raise ValueError(f"page_table has shape {list(table.shape)}, but must be [{call.batch}, pages]")
        table = as_int32("page_table", table)
        if table.stride(1) != 1 or table.stride(0) < table.shape[1]:
            table = table.clone(memory_format=torch.contiguous_format)
        self._alive.append(table)
        pages.table, pages.stride = table.data_ptr(), table.stride(0)
        call.keys.capacity = min(table.shape[1] * page_size, c.MAX_LENGTH)
        return int(call.keys.capacity)

    def set_cache(self, rolling_keep: int | None, k_scale: float, v_scale: float) -> None:
        """See lacuna.Cache."""
        if not (k_scale > 0 and v_scale > 0):
            raise ValueError(f"k_scale ({k_scale}) and v_scale ({v_scale}) must be positive")
        self.call.k_scale, self.call.v_scale = k_scale, v_scale
        if rolling_keep is not None:
            self.call.rolling_keep = rolling_keep
            self.options |= c.ROLLING_CACHE

    def set_inputs(self, declarations: tuple[Declaration, ...], inputs: Mapping[str, Tensor]) -> None:
        """Describes the pattern's inputs, once the call has its sizes."""
        call = self.call
        sizes = {"batch": call.batch, "head": call.heads, "kv_head": call.kv_heads}
        self._alive += describe_inputs(declarations, inputs, sizes, self.device, call.inputs)

    def keep(self, tensor: Tensor) -> Tensor:
        """Keeps a temporary alive until the launch."""
        self._alive.append(tensor)
        return tensor

    def readable(self, tensor: Tensor) -> tuple[int, ...]:
        """Describes a tensor of rows that the kernels only read, or a copy if they cannot read it where it is."""
        return describe(self.keep(with_usable_rows(tensor)), self.head_first)

    def run(self, script: Script | None, operation: int) -> None:
        """Launches on the current stream, after compiling if this is the first call of its kind."""
        get_plan(script, operation, self.options, self.shape, self.ordinal).run(self.call, self.device)
