"""Stands in for FLUX's text encoders."""

import torch


class TinyText:
    RETURN_TYPES = ("CONDITIONING",)
    FUNCTION = "encode"

    @classmethod
    def INPUT_TYPES(cls):  # noqa: N802
        return {"required": {"text": ("STRING", {}), "context": ("INT", {}), "pooled": ("INT", {})}}

    def encode(self, text, context, pooled):
        random = torch.Generator().manual_seed(
            sum(place * byte for place, byte in enumerate(text.encode(), 1))
        )
        options = {"pooled_output": torch.randn(1, pooled, generator=random)}
        return ([[torch.randn(1, 8, context, generator=random), options]],)


NODE_CLASS_MAPPINGS = {"TinyText": TinyText}
