"""Stands in for FLUX's text encoders where a stock node wants a CLIP."""

import zlib

import torch


class TinyClip:
    RETURN_TYPES = ("CLIP",)
    FUNCTION = "load"

    @classmethod
    def INPUT_TYPES(cls):  # noqa: N802
        return {"required": {"context": ("INT", {}), "pooled": ("INT", {})}}

    def load(self, context, pooled):
        self.context, self.pooled = context, pooled
        return (self,)

    def tokenize(self, text):
        assert text, "a caption is missing"
        return zlib.crc32(text.encode())

    def encode_from_tokens_scheduled(self, tokens):
        random = torch.Generator().manual_seed(tokens)
        options = {"pooled_output": torch.randn(1, self.pooled, generator=random)}
        return [[torch.randn(1, 8, self.context, generator=random), options]]


NODE_CLASS_MAPPINGS = {"TinyClip": TinyClip}
