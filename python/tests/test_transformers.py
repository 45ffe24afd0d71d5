"""Small models of each family, in fp16 on Lacuna, against the same weights in float32 under `eager` attention."""

import copy

import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import masking_utils

import lacuna.transformers
from support import DEVICE, DIM, DTYPE, HEADS, KV_HEADS, WINDOW

TOKENS, VOCABULARY = 24, 50
SIZES = {"vocab_size": VOCABULARY, "num_hidden_layers": 2, "intermediate_size": 32, "pad_token_id": 0}
NO_SPECIAL_TOKENS = {"bos_token_id": None, "eos_token_id": None}
DECODER = SIZES | NO_SPECIAL_TOKENS | {"hidden_size": 64, "head_dim": DIM, "initializer_range": 0.15}
DECODER |= {"num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS}
ENCODER = SIZES | NO_SPECIAL_TOKENS | {"hidden_size": 2 * DIM, "num_attention_heads": 2, "initializer_range": 0.15}
NO_DROPOUT = {"attention_probs_dropout_prob": 0.0, "hidden_dropout_prob": 0.0}
SLIDING = {"sliding_window": WINDOW}
QWEN = SLIDING | {"use_sliding_window": True, "max_window_layers": 1}
DECODERS = {
    "llama": {},
    "mistral": SLIDING,
    "qwen2": QWEN,
    "qwen3": QWEN,
    "gemma2": SLIDING | {"attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 20},
    "gemma3_text": SLIDING | {"layer_types": ["sliding_attention", "full_attention"], "query_pre_attn_scalar": 20},
    "gpt_oss": SLIDING | {"num_local_experts": 2, "num_experts_per_tok": 2},
}


def pair(kind, config, convert=False):
    """The model in float32 with eager attention, and in fp16 on Lacuna."""
    eager = kind.from_config(copy.deepcopy(config), attn_implementation="eager").to(DEVICE, DTYPE).float()
    ours = kind.from_config(copy.deepcopy(config), attn_implementation="eager" if convert else "lacuna")
    ours.load_state_dict(eager.state_dict())
    ours.to(DEVICE, DTYPE)
    return eager.eval(), (lacuna.transformers.convert(ours) if convert else ours).eval()


def decoders(family, **settings):
    config = transformers.AutoConfig.for_model(family, **DECODER | DECODERS[family] | settings)
    return pair(transformers.AutoModelForCausalLM, config)


def encoders(family, convert=False, **settings):
    config = transformers.AutoConfig.for_model(family, **ENCODER | settings)
    return pair(transformers.AutoModelForMaskedLM, config, convert)


def batch(*spans, tokens=TOKENS):
    """Each span is the real tokens of one sequence."""
    positions = torch.arange(tokens, device=DEVICE)
    mask = torch.stack([(first <= positions) & (positions < stop) for first, stop in spans]).long()
    return {"input_ids": torch.randint(1, VOCABULARY - 5, mask.shape).to(DEVICE) * mask, "attention_mask": mask}


def assert_near(actual, expected, name):
    """Rounding the whole model to fp16 costs up to 0.6 % here. A window that is one key off costs over 10 %."""
    error, size = (actual.float() - expected).norm(), expected.norm()
    assert error <= 0.015 * size + 1e-3 * expected.numel() ** 0.5, f"{name}: off by {error:.3g} of {size:.3g}"


def assert_same_logits(models, inputs, train=False):
    """On the real tokens. In training, the gradients of all parameters too."""
    real = inputs.get("attention_mask", torch.ones_like(inputs["input_ids"])).bool()
    with torch.set_grad_enabled(train):
        expected, actual = (model.train(train)(**inputs).logits[:, : real.shape[1]][real] for model in models)
    assert_near(actual, expected, "logits")
    if train:
        weights = torch.randn_like(expected) / 8
        for logits in (expected, actual):
            (logits * weights).sum().backward()
        for (name, reference), ours in zip(models[0].named_parameters(), models[1].parameters(), strict=True):
            assert (reference.grad is None) == (ours.grad is None), name
            if reference.grad is not None:
                assert_near(ours.grad, reference.grad, name)


def assert_same_generation(models, inputs, **settings):
    settings |= {"max_new_tokens": 6, "do_sample": False, "return_dict_in_generate": True, "output_logits": True}
    expected, actual = (model.eval().generate(**inputs, **copy.deepcopy(settings)) for model in models)
    assert actual.sequences.tolist() == expected.sequences.tolist()
    assert_near(torch.stack(actual.logits), torch.stack(expected.logits), "logits")


@pytest.mark.parametrize("family", DECODERS)
def test_decoder_logits_and_gradients_with_padding_on_either_side(family):
    assert_same_logits(decoders(family), batch((0, TOKENS), (5, TOKENS), (0, 17)), train=True)


@pytest.mark.parametrize("family", DECODERS)
def test_decoder_generation_with_left_padding(family):
    assert_same_generation(decoders(family), batch((0, TOKENS), (TOKENS - 1, TOKENS)))


def test_generation_past_the_window_with_no_padding_and_a_cache_that_keeps_everything():
    models, inputs = decoders("mistral"), batch((0, TOKENS), (0, TOKENS))
    assert_same_generation(models, inputs)
    assert_same_generation(models, inputs, cache=transformers.DynamicCache())


def test_generation_with_right_padding_leaves_holes():
    assert_same_generation(decoders("llama"), batch((0, TOKENS), (0, 15)))


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_generation_with_a_static_cache(family):
    inputs = batch((0, TOKENS), (TOKENS - 1, TOKENS))
    assert_same_generation(decoders(family), inputs, cache_implementation="static", disable_compile=True)


def test_packed_documents_from_position_ids_or_offsets():
    models = decoders("mistral")
    positions = torch.cat([torch.arange(length) for length in (13, 1, 10)]).to(DEVICE)[None]
    inputs = {"input_ids": batch((0, TOKENS))["input_ids"], "position_ids": positions}
    models[1].activation_checkpointing_enable()
    assert_same_logits(models, inputs | {"use_cache": False}, train=True)
    models[1].eval()
    offsets = torch.tensor([0, 13, 14, 24], dtype=torch.int32, device=DEVICE)
    assert torch.equal(models[1](**inputs, cu_seq_lens_q=offsets).logits, models[1](**inputs, use_cache=False).logits)


def test_gemma3_images_see_themselves():
    vision = {"hidden_size": 32, "num_attention_heads": 1, "num_hidden_layers": 1, "intermediate_size": 32}
    config = transformers.Gemma3Config(text_config=DECODER | DECODERS["gemma3_text"], vision_config=vision)
    models = pair(transformers.AutoModelForImageTextToText, config)
    is_image = torch.tensor([[0] * 2 + [1] * 11 + [0] * 7 + [1] * 4, [0] * TOKENS], device=DEVICE)
    assert_same_logits(models, batch((0, TOKENS), (3, TOKENS)) | {"token_type_ids": is_image})


def test_models_compile_with_no_graph_break_and_keep_their_own_patterns():
    inputs = batch((0, TOKENS), (5, TOKENS)) | {"use_cache": False}
    for cap in (2.0, None):
        eager, ours = decoders("gemma2", attn_logit_softcapping=cap, num_hidden_layers=1)
        assert_same_logits((eager, torch.compile(ours, fullgraph=True, backend="eager")), inputs)


def test_modernbert():
    no_tokens = {"cls_token_id": None, "sep_token_id": None}
    models = encoders("modernbert", local_attention=WINDOW, **no_tokens)
    for model in models:  # Its own initial weights are so small that attention is nearly uniform.
        for layer in model.model.layers:
            layer.attn.Wqkv.weight.data *= 2
    assert_same_logits(models, batch((0, TOKENS), (5, TOKENS), (0, 17)), train=True)


def test_longformer_with_its_global_projections():
    models = encoders("longformer", convert=True, attention_window=WINDOW, sep_token_id=None, **NO_DROPOUT)
    inputs = batch((0, 45), (0, 30), (0, 45), tokens=45)
    assert_same_logits(models, inputs)
    is_global = torch.zeros_like(inputs["input_ids"])
    is_global[0, [0, 20, 21]] = is_global[1, [7, 40]] = 1
    assert_same_logits(models, inputs | {"global_attention_mask": is_global}, train=True)


def test_bigbird_in_evaluation_in_training_and_on_short_input():
    models = encoders("big_bird", convert=True, block_size=8, num_random_blocks=2, sep_token_id=None, **NO_DROPOUT)
    inputs = batch((0, 93), (0, 70), tokens=93)
    assert_same_logits(models, inputs)
    assert_same_logits(models, inputs, train=True)
    assert_same_logits(models, batch((0, TOKENS), (0, 17)))


class LargestTensor(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        result = operator(*arguments, **(keywords or {}))
        self.elements = max(self.elements, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


@pytest.mark.parametrize("family", ["mistral", "longformer"])
def test_no_square_mask_is_built(family):
    if family == "mistral":
        _, model = decoders(family, num_hidden_layers=1)
    else:
        _, model = encoders(family, convert=True, attention_window=WINDOW, sep_token_id=None, num_hidden_layers=1)
    with torch.no_grad(), LargestTensor() as largest:
        model(**batch((5, 256), (0, 256), tokens=256))
    assert largest.elements < 2 * 256 * 256 + (family == "mistral")


def test_masks_that_cannot_be_honoured_are_errors():
    _, model = decoders("llama")
    tokens = batch((0, TOKENS))["input_ids"]
    with pytest.raises(ValueError, match="ready-made mask"):
        model(tokens, attention_mask=torch.ones(1, 1, TOKENS, TOKENS, dtype=torch.bool, device=DEVICE))
    with pytest.raises(ValueError, match="does not know"):
        masking_utils.create_causal_mask(model.config, tokens[..., None], None, None, and_mask_function=lambda *_: True)
    with pytest.raises(lacuna.LacunaError, match="is_causal"):
        model(tokens, is_causal=False)
    with pytest.raises(ValueError, match="output_attentions"):
        model(tokens, output_attentions=True)
    with pytest.raises(ValueError, match="no Longformer or BigBird"):
        lacuna.transformers.convert(model)
    config = transformers.AutoConfig.for_model("olmo", **DECODER)
    with pytest.raises(lacuna.LacunaError, match='model_type "olmo"'):
        transformers.AutoModel.from_config(config, attn_implementation="lacuna").to(DEVICE)(tokens)
