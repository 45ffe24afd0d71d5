"""Importing this module makes attn_implementation="lacuna" available in Hugging Face Transformers."""

from transformers import AttentionInterface, AttentionMaskInterface

from lacuna.transformers._convert import CONVERTED, convert, mask_of_converted
from lacuna.transformers._layers import attention_forward
from lacuna.transformers._masks import describe_mask

AttentionInterface.register("lacuna", attention_forward)
AttentionMaskInterface.register("lacuna", describe_mask)
AttentionMaskInterface.register(CONVERTED, mask_of_converted)

__all__ = ["convert"]
