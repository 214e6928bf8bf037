"""From a portrait to four views, their normal maps and a coloured mesh."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional
from transformers.utils.constants import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from ...errors import AvatarTexError
from ...face.face import Face
from ...geometry.framing import cut_out
from ...geometry.sculpt import paint, sculpt
from ...geometry.surface import Surface
from ...pixels import resize
from ...progress import Progress, share, silent
from .denoisers import VIEWS
from .load import Diffuser, Unique3D
from .sampling import sample
from .settings import Settings

# Keeps one network on the device that does the work, for as long as the block lasts.
Resident = Callable[[nn.Module], AbstractContextManager[object]]

_VIEW_SIZE = 1024
_BACKGROUND = 80 / 255  # a normal map's pixel this near the corner's colour, summed over channels


@dataclass(frozen=True, eq=False)
class Generated:
    surface: Surface  # within -1..1, facing +Z, with vertex colours
    views: Tensor  # [4,S,S,3] front, the subject's left, back, right; on white
    normals: Tensor  # [4,s,s,3] (n + 1) / 2 in each camera's frame


def moving_to(device: torch.device) -> Resident:
    """The `Resident` for where there is no host to manage memory."""

    @contextmanager
    def resident(network: nn.Module) -> Iterator[None]:
        try:
            network.to(device)
            yield
        finally:
            network.cpu()

    return resident


@torch.no_grad()
def generate(
    face: Face,
    model: Unique3D,
    resident: Resident,
    settings: Settings,
    views: Tensor | None = None,
    progress: Progress = silent,
) -> Generated:
    """Given `views` [4,H,W,3], or one picture of them two by two, the first diffusion is left out."""
    front, alpha = cut_out(face, _VIEW_SIZE)
    if views is None:
        views = _diffuse(model.views, front[None], resident, settings, share(progress, 0, 0.2))
    views = torch.cat([front[None], _scaled(_four(views)[1:].to(front), _VIEW_SIZE)])
    progress(0.2, torch.cat(list(views), 1))

    maps = _diffuse(model.normals, views, resident, settings, share(progress, 0.2, 0.7)).to(front)
    progress(0.7, torch.cat(list(maps), 1))
    masks = torch.stack(
        [resize(alpha[..., None], (maps.shape[1], maps.shape[2]))[..., 0], *map(_foreground, maps[1:])]
    )
    normals = functional.normalize(maps * 2 - 1, dim=-1)
    vertices, triangles = sculpt(normals, masks, settings.edge_length, share(progress, 0.7, 1))
    return Generated(
        Surface(vertices, triangles, paint(vertices, triangles, list(views), masks)), views, maps
    )


def _four(views: Tensor) -> Tensor:
    if len(views) == 1:
        side = min(views.shape[1:3]) // 2
        views = _scaled(views, 2 * side)[0].view(2, side, 2, side, -1).transpose(1, 2).flatten(0, 1)
    if len(views) != VIEWS:
        raise AvatarTexError(
            f"There are {len(views)} views. Give four (front, left, back, right), or one picture of them "
            "two by two."
        )
    return views[..., :3]


def _scaled(pictures: Tensor, size: int) -> Tensor:
    planes = pictures.cpu().movedim(-1, 1)  # MPS filters bicubically only in recent releases
    planes = functional.interpolate(planes, (size, size), mode="bicubic", antialias=True)
    return planes.movedim(1, -1).clamp(0, 1).contiguous().to(pictures.device)


def _diffuse(
    diffuser: Diffuser, pictures: Tensor, resident: Resident, settings: Settings, progress: Progress
) -> Tensor:
    """What the model draws for `pictures` [B,H,W,3]: [N,size,size,3]."""
    denoiser = diffuser.denoiser
    vae: Any = diffuser.coders["vae"]
    encoder: Any = diffuser.coders["image_encoder"]
    scale = vae.config.scaling_factor
    with resident(diffuser.coders):
        weight = next(vae.parameters())
        small = _scaled(pictures, encoder.config.image_size)
        small = (small - small.new_tensor(OPENAI_CLIP_MEAN)) / small.new_tensor(OPENAI_CLIP_STD)
        embeddings = encoder(small.movedim(-1, 1).to(weight)).image_embeds
        planes = (_scaled(pictures, denoiser.size) * 2 - 1).movedim(-1, 1).to(weight)
        condition = torch.cat([vae.encode(one).latent_dist.mode() for one in planes.split(1)]) * scale

    generator = torch.Generator().manual_seed(settings.seed)
    shape = (len(pictures) * denoiser.outputs_per_picture, *condition.shape[1:])
    noise = (torch.randn(shape, generator=generator) for _ in count())
    with resident(denoiser):
        latents = sample(denoiser, embeddings, condition, noise, settings.steps, settings.guidance, progress)

    with resident(diffuser.coders):
        latents = (latents / scale).to(next(vae.parameters()))
        drawn = torch.cat([vae.decode(one).sample.float() for one in latents.split(1)])
    if not drawn.isfinite().all():
        raise AvatarTexError("Unique3D overflowed. Choose bf16 or fp32 as the precision in its loader.")
    return (drawn.movedim(1, -1) / 2 + 0.5).clamp(0, 1)


def _foreground(normal_map: Tensor) -> Tensor:
    """The subject [S,S] in a map [S,S,3] with a flat background, without holes or specks."""
    differs = ((normal_map - normal_map[0, 0]).abs().sum(-1) > _BACKGROUND).cpu().numpy()
    labels, found = ndimage.label(ndimage.binary_fill_holes(differs))
    largest = np.bincount(labels[labels > 0]).argmax() if found else -1
    return torch.from_numpy(labels == largest).to(normal_map)
