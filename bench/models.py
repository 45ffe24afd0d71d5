"""The contest for a whole Transformers model: one forward pass with random weights, under each attention it offers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench import machine
from bench.contest import Contest
from bench.reference import relative_error
from bench.results import Row

_TOLERANCE = 0.05  # for a whole model in bf16, against float32
_VOCABULARY = 1000
_NO_SPECIAL_TOKENS = {f"{name}_token_id": None for name in ("pad", "bos", "eos", "cls", "sep")}
_TINY = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32}


@dataclass(frozen=True)
class Model:
    """A few layers at the width of the family's default config."""

    family: str
    tokens: int
    settings: dict[str, Any]
    peers: tuple[str, ...] = ("sdpa", "flex_attention")

    def tiny(self) -> "Model":
        """For a smoke run. Transformers always compiles FlexAttention, which takes a CPU minutes."""
        return replace(self, tokens=40, settings=self.settings | _TINY, peers=("eager",))


MODELS = {
    "llama": Model("llama", 8192, {"num_hidden_layers": 2, "num_key_value_heads": 8, "intermediate_size": 14336}),
    "mistral": Model("mistral", 8192, {"num_hidden_layers": 2}),
    "gemma2": Model("gemma2", 8192, {"num_hidden_layers": 2}),
    "gemma3": Model("gemma3_text", 16384, {"num_hidden_layers": 6, "sliding_window": 1024}),
    # Every token takes every expert, so that rounding cannot change its route.
    "gpt-oss": Model("gpt_oss", 4096, {"num_hidden_layers": 2, "num_local_experts": 4}, ("eager", "flex_attention")),
    "modernbert": Model("modernbert", 8192, {"num_hidden_layers": 6}),
}


class ModelContest(Contest):
    """No CUDA graphs: the time includes what the host spends on each call, masks included."""

    def __init__(self, model: Model, scratch: Path) -> None:
        import lacuna.transformers  # noqa: F401  Only this section needs Transformers.

        self._model = model
        self._tokens = torch.randint(_VOCABULARY, (1, model.tokens), device=machine.device())
        # A plain dict: a state dict would remember `assign`, and hand its bf16 tensors to the float32 model too.
        self._weights = dict(self._build("eager", torch.bfloat16).state_dict())
        entrants = {name: partial(self._forward, self._shared(name)) for name in ("lacuna", *model.peers)}
        super().__init__(dict(entrants), _TOLERANCE, in_graphs=False)

    def _build(self, attention: str, dtype: torch.dtype) -> Any:
        import transformers

        settings = self._model.settings | _NO_SPECIAL_TOKENS | {"vocab_size": _VOCABULARY, "use_cache": False}
        config = transformers.AutoConfig.for_model(self._model.family, **settings)
        with torch.device(machine.device()):
            kinds = {"attn_implementation": attention, "experts_implementation": "eager"}
            return transformers.AutoModel.from_config(config, dtype=dtype, **kinds).eval()

    def _shared(self, attention: str) -> Any:
        network = self._build(attention, torch.bfloat16)
        network.load_state_dict(self._weights, assign=True)
        return network

    def _forward(self, network: Any) -> list[Tensor]:
        with torch.no_grad():
            return [network(input_ids=self._tokens).last_hidden_state]

    def make_judge(self) -> Callable[[Sequence[Tensor]], float]:
        exact = self._build("eager", torch.float32)
        exact.load_state_dict(self._weights)
        [expected] = self._forward(exact)
        return lambda results: relative_error(results[0], expected)

    def describe(self) -> Row:
        return {"tokens": self._model.tokens, "layers": self._model.settings["num_hidden_layers"]}
