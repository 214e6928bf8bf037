"""Pictures and masks in the odd forms that other packs' nodes give."""

import torch


class Odd:
    RETURN_TYPES, FUNCTION = ("IMAGE", "MASK"), "make"

    @classmethod
    def INPUT_TYPES(cls):  # noqa: N802
        return {"required": {"image": ("IMAGE", {}), "kind": ("STRING", {})}}

    def make(self, image, kind):
        full = torch.ones(1, 33, 47)
        return {
            "half": (image.half(), full.half()),
            "grey": (image[..., :1], 0 * full[0]),
            "alpha": (torch.cat([image, torch.ones_like(image[..., :1])], -1), full),
            "nan": (image.index_fill(1, torch.tensor([9]), torch.nan), full * torch.nan),
            "empty": (image[:0], full[:0]),
        }[kind]


NODE_CLASS_MAPPINGS = {"Odd": Odd}
