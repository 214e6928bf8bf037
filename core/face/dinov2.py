"""DINOv2's small vision transformer, straight from the published weights."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from ..errors import AvatarTexError

PATCH, WIDTH = 14, 384
TAPS = (4, 8, 11)  # features are taken after this many blocks
_HEADS, _TRAINED_GRID = 6, 37
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Weights = dict[str, Tensor]


def load_dinov2(path: Path, device: torch.device | str) -> Weights:
    """Reads `model.safetensors` of facebook/dinov2-small."""
    advice = f"Delete it from {path.parent} and get it again."
    try:
        weights = load_file(path)
    except SafetensorError as error:
        raise AvatarTexError(f"{path.name} is damaged ({error}). {advice}") from error
    positions = weights.get("embeddings.position_embeddings")
    if positions is None or positions.shape != (1, _TRAINED_GRID**2 + 1, WIDTH):
        raise AvatarTexError(f"{path.name} is not facebook/dinov2-small. {advice}")
    return {name: value.to(device) for name, value in weights.items()}


def patch_features(weights: Weights, images: Tensor) -> Tensor:
    """Normalised features [B,S/14,S/14,len(TAPS)*384] of `images` [B,S,S,3]."""
    grid = images.shape[1] // PATCH
    planes = ((images - images.new_tensor(_MEAN)) / images.new_tensor(_DEVIATION)).movedim(-1, 1)
    patches = functional.conv2d(planes, *_layer(weights, "embeddings.patch_embeddings.projection"), PATCH)
    first, positions = weights["embeddings.position_embeddings"].tensor_split([1], 1)
    positions = positions.mT.unflatten(2, (_TRAINED_GRID, _TRAINED_GRID))
    patches = patches + functional.interpolate(positions, (grid, grid), mode="bicubic")
    summary = (weights["embeddings.cls_token"] + first).expand(len(images), -1, -1)
    tokens, taken = torch.cat([summary, patches.flatten(2).mT], 1), []
    for number in range(max(TAPS)):
        tokens = _block(weights, f"encoder.layer.{number}", tokens)
        if number + 1 in TAPS:
            taken.append(functional.layer_norm(tokens[:, 1:], [WIDTH]))
    return torch.cat(taken, -1).unflatten(1, (grid, grid))


def _layer(weights: Weights, name: str) -> tuple[Tensor, Tensor]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def _block(weights: Weights, block: str, tokens: Tensor) -> Tensor:
    def linear(name: str, x: Tensor) -> Tensor:
        return functional.linear(x, *_layer(weights, f"{block}.{name}"))

    def norm(name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, [WIDTH], *_layer(weights, f"{block}.{name}"), eps=1e-6)

    normed = norm("norm1", tokens)
    query, key, value = (
        linear(f"attention.attention.{name}", normed).unflatten(2, (_HEADS, -1)).transpose(1, 2)
        for name in ("query", "key", "value")
    )
    attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
    tokens = tokens.addcmul(
        linear("attention.output.dense", attended), weights[f"{block}.layer_scale1.lambda1"]
    )
    hidden = functional.gelu(linear("mlp.fc1", norm("norm2", tokens)))
    return tokens.addcmul(linear("mlp.fc2", hidden), weights[f"{block}.layer_scale2.lambda1"])
