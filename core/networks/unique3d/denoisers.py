"""Unique3D's two UNets: stock diffusers ones, with self-attention of their own."""

from typing import Any

import torch
from diffusers import UNet2DConditionModel
from torch import Tensor, nn
from torch.nn import functional

VIEWS = 4


def _attend(attention: nn.Module, tokens: Tensor) -> Tensor:
    """Plain self-attention over `tokens` [B,L,C] with the weights of a diffusers layer."""
    layer: Any = attention
    query, key, value = (
        project(tokens).unflatten(-1, (layer.heads, -1)).transpose(1, 2)
        for project in (layer.to_q, layer.to_k, layer.to_v)
    )
    mixed = functional.scaled_dot_product_attention(query, key, value)
    return layer.to_out[0](mixed.transpose(1, 2).flatten(2))


def _self_attentions(unet: nn.Module) -> list[Any]:
    return [module for name, module in unet.named_modules() if name.endswith(".attn1")]


class _OneToken:
    """Cross-attention to a context of one token, which needs no softmax."""

    def __call__(
        self, attention: Any, tokens: Tensor, encoder_hidden_states: Tensor, features: object = None, **_: Any
    ) -> Tensor:
        return attention.to_out[0](attention.to_v(encoder_hidden_states)).expand_as(tokens)


def _unet(config: dict[str, Any]) -> Any:
    unet: Any = UNet2DConditionModel.from_config(config)
    unet.set_attn_processor(_OneToken())  # callers replace it in the self-attention layers
    return unet


class _AcrossViews:
    """Lets the four views of one subject attend to each other."""

    def __call__(self, attention: nn.Module, tokens: Tensor, **_: Any) -> Tensor:
        return _attend(attention, tokens.reshape(-1, VIEWS * tokens.shape[1], tokens.shape[2])).view(
            tokens.shape
        )


class _Recording:
    """Keeps what each layer of the reference network was given."""

    def __init__(self, site: int) -> None:
        self.site = site

    def __call__(self, attention: nn.Module, tokens: Tensor, features: dict[int, Tensor], **_: Any) -> Tensor:
        features[self.site] = tokens
        return _attend(attention, tokens)


class _WithReference(nn.Module):
    """Adds a term from the reference network's feature at the same pixel.

    It was trained as attention to a single key, so the query and key weights change nothing.
    The attribute names, misspelling included, are those of the published file.
    """

    def __init__(self, site: int, width: int) -> None:
        super().__init__()
        self.site = site
        layers: dict[str, nn.Module] = {name: nn.Linear(width, width) for name in ("to_q", "to_k", "to_v")}
        self.crosspond_attention: Any = nn.ModuleDict(
            layers | {"to_out": nn.Sequential(nn.Linear(width, width))}
        )

    # diffusers passes on only the arguments that it finds in the signature of __call__.
    def __call__(self, attention: nn.Module, tokens: Tensor, features: dict[int, Tensor], **_: Any) -> Tensor:
        extra = self.crosspond_attention
        return _attend(attention, tokens) + extra.to_out(extra.to_v(features.pop(self.site)))


class ViewDenoiser(nn.Module):
    """Predicts the noise in the front, left, back and right views together."""

    size = 256
    spacing = "leading"
    outputs_per_picture = VIEWS

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.unet = _unet(config | {"in_channels": 8, "num_class_embeds": 8})
        for attention in _self_attentions(self.unet):
            attention.set_processor(_AcrossViews())

    def forward(self, latents: Tensor, timestep: Tensor, tokens: Tensor, condition: Tensor) -> Tensor:
        """`latents` [4B,4,h,w], with a CLIP token [B,1,D] and a `condition` latent [B,4,h,w] per subject."""
        labels = torch.arange(VIEWS, device=latents.device).repeat(len(condition))
        both = torch.cat([latents, condition.repeat_interleave(VIEWS, 0)], 1)
        return self.unet(both, timestep, tokens.repeat_interleave(VIEWS, 0), class_labels=labels).sample


class NormalDenoiser(nn.Module):
    """Predicts the noise in a normal map, guided by a second UNet that looks at the picture."""

    size = 512
    spacing = "linspace"
    outputs_per_picture = 1

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        self.unet, reference = _unet(config), _unet(config)
        pairs = zip(_self_attentions(self.unet), _self_attentions(reference), strict=True)
        for site, (own, other) in enumerate(pairs):
            own.set_processor(_WithReference(site, own.to_q.in_features))
            other.set_processor(_Recording(site))
        self.unet.ref_unet = reference

    def forward(self, latents: Tensor, timestep: Tensor, tokens: Tensor, condition: Tensor) -> Tensor:
        """`latents` and `condition` [B,4,h,w], with CLIP `tokens` [B,1,D]."""
        shared: dict[str, dict[int, Tensor]] = {"features": {}}
        self.unet.ref_unet(condition, timestep, tokens, cross_attention_kwargs=shared)
        return self.unet(latents, timestep, tokens, cross_attention_kwargs=shared).sample


Denoiser = ViewDenoiser | NormalDenoiser
