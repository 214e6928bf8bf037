"""The skin and the hair of a head, as far as they can be told from what was seen."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..face import numbering
from ..geometry.mesh import vertex_normals
from ..head import Head
from ..pixels import blur, resize, sample, smoothstep
from .atlas import Atlas, atlas
from .diffusion import diffuse
from .grain import Cells, Swatch, cells, lookups, quilt, swatch
from .lookup import Lookup
from .zones import zones

_SMALL = 256
_SKIN_CELL, _HAIR_CELL = 0.011, 0.014  # metres
_HOLLOW_TINT = (0.62, 0.42, 0.38)  # light that bounces in a fold of skin comes out red


@dataclass(frozen=True, eq=False)
class Grain:
    source: Swatch
    cells: Cells
    maps: Tensor
    strength: float = 1.0

    def at(self, points: Tensor, near: Tensor) -> Tensor:
        return quilt(self.source, self.cells, self.maps, points, near) * self.strength


@dataclass(frozen=True, eq=False)
class Layers:
    vertices: Tensor  # [V,3]
    skin: Tensor  # [V,3] colour
    hair: Tensor  # [V,3] colour
    hairline: Tensor  # [V] metres inside the hair
    softness: float  # metres over which hair thins out
    skin_grain: Grain | None
    hair_grain: Grain | None

    def paint(self, layout: Atlas, texels: Tensor) -> Tensor:
        """The colours [N,3] of `texels` [N]."""
        values = torch.cat([self.vertices, self.skin, self.hair, self.hairline[:, None]], 1)
        fragments = layout.at(texels)
        points, skin, hair, hairline = fragments.interpolate(values[layout.triangles])[0].split(
            [3, 3, 3, 1], 1
        )
        near = layout.triangles[fragments.face[0]].gather(1, fragments.weights[0].argmax(1, keepdim=True))[
            :, 0
        ]
        if self.skin_grain:
            bare = (hairline[:, 0] < 2 * self.softness).nonzero()[:, 0]
            skin[bare] += (skin[bare] + 0.06) * self.skin_grain.at(points[bare], near[bare])
        if self.hair_grain:
            covered = (hairline[:, 0] > -2 * self.softness).nonzero()[:, 0]
            detail = self.hair_grain.at(points[covered], near[covered])
            hair[covered] += (hair[covered] + 0.06) * detail
            # Hair ends strand by strand.
            strands = detail.mean(1, keepdim=True) / (self.hair_grain.source.energies.median() + 0.01)
            hairline[covered] -= strands.clamp(-2, 2) * self.softness * 0.4
        return skin.lerp(hair, smoothstep(-self.softness, self.softness, hairline))


def read_layers(head: Head, texture: Tensor, confidence: Tensor, random: torch.Generator) -> Layers:
    template, zone = head.template, zones(head.template)
    layout = atlas(template, len(texture))
    seen = torch.cat([texture * confidence[..., None], confidence[..., None]], -1)
    uvs = layout.uvs.new_zeros(len(head.vertices), 2).index_copy_(
        0, layout.triangles.flatten(), layout.uvs.flatten(0, 1)
    )
    at_vertices = sample(resize(seen, (_SMALL, _SMALL)), uvs) * template.regions["skin"][:, None]
    known = at_vertices[:, 3]
    colours = at_vertices[:, :3] / known[:, None].clamp(min=1e-4)

    hairy = _hair_seen(head, colours, known)
    hairline = _hairline(head, hairy, known)
    skin_known = known * smoothstep(0.25, 0.02, hairy)
    hair_known = known * smoothstep(0.75, 0.98, hairy)
    tone = _median(
        colours, skin_known * zone.plain * _upper_face(head), colours.new_tensor([0.8, 0.62, 0.52])
    )
    skin = diffuse(template, colours, skin_known**2, tone, 0.02)
    hair_source, hair_tone = _hair_swatch(head, random)
    hair_tone = _median(colours, hair_known, hair_tone)
    hair = diffuse(template, colours, hair_known**2 * 0.1, hair_tone, 0.015)

    normals = vertex_normals(head.vertices, template.triangles)
    skin = skin * _hollows(head, normals)
    flow = _combed(head)
    on_skin = template.regions["skin"] > 0.5
    skin_grain = hair_grain = None
    usable = layout.bake((zone.plain * smoothstep(0.25, 0.02, hairy))[:, None])[..., 0] * smoothstep(
        0.6, 0.95, confidence
    )
    face = template.regions["face"][layout.triangles].amin(1) > 0.5
    from ..geometry.mesh import face_normals

    density = (
        torch.linalg.det(layout.uvs[face, 1:] - layout.uvs[face, :1]).abs().sum()
        / face_normals(head.vertices, layout.triangles[face]).norm(dim=1).sum()
    ).sqrt()
    if source := swatch(texture, usable, float(density) * len(texture), _SKIN_CELL * 0.5, random):
        layout_cells = cells(head.vertices, normals, flow, on_skin, _SKIN_CELL)
        unlike = torch.cdist(skin[layout_cells.vertex], source.colours)
        # Moles, lines and edges must not repeat, so quiet patches are preferred.
        noisy = source.energies / (source.energies.median() + 1e-3)
        cost = unlike * 12 + (noisy - 0.85).abs() + _noise(unlike, random) * 1.5
        skin_grain = Grain(source, layout_cells, lookups(source, layout_cells, cost.argmin(1), 1))
    if hair_source and hairline.max() > 0:
        layout_cells = cells(head.vertices, normals, flow, on_skin & (hairline > -0.02), _HAIR_CELL)
        unlike = torch.cdist(hair[layout_cells.vertex], hair_source.colours)
        noisy = hair_source.energies / (hair_source.energies.median() + 1e-3)
        cost = unlike * 2 + (noisy - 1.1).abs() - hair_source.strandiness * 0.5 + _noise(unlike, random) * 2
        stretch = 1 + 2.5 * float(smoothstep(0.3, 0.7, hair_source.strandiness.median()))
        hair_grain = Grain(
            hair_source, layout_cells, lookups(hair_source, layout_cells, cost.argmin(1), stretch)
        )
    stylized = max((view.face.stylized for view in head.views), default=0)
    return Layers(head.vertices, skin, hair, hairline, 0.004 - 0.003 * stylized, skin_grain, hair_grain)


def _noise(like: Tensor, random: torch.Generator) -> Tensor:
    return torch.rand(like.shape, generator=random).to(like.device)


def _upper_face(head: Head) -> Tensor:
    """Where no beard grows: [V]."""
    template = head.template
    nose = template.landmarks.on(template.vertices)[numbering.NOSE_TIP]
    return template.regions["face"] * (template.vertices[:, 1] > nose[1] - 0.01) + 0.01


def _hair_seen(head: Head, colours: Tensor, known: Tensor) -> Tensor:
    """How much of what was seen at each vertex, or at its mirror image, is hair: [V]."""
    template, zone = head.template, zones(head.template)
    shown = torch.zeros_like(zone.trusted)
    for view in head.views:
        lookup = Lookup(head, view)
        shown += lookup.shown(lookup.per_vertex) * zone.trusted * lookup.per_vertex[:, 3:].clamp(min=0)
    shown = shown + 0.2 * shown[template.mirror]
    # Where no picture tells (a scan's own colours), what is on the scalp and unlike the face is hair.
    tone = _median(colours, known * zone.plain * _upper_face(head), colours.mean(0))
    guess = smoothstep(0.1, 0.25, (colours - tone).norm(dim=1)) * smoothstep(-0.02, -0.01, zone.hairline)
    return (shown[:, 1] + 1e-3 * guess) / (shown.sum(1) + 1e-3)


def _hairline(head: Head, hairy: Tensor, known: Tensor) -> Tensor:
    """Metres inside this head's hair [V]: the template's hairline, moved to agree with what was seen."""
    template, usual = head.template, zones(head.template).hairline
    scalp = known * smoothstep(0.005, 0.02, usual)
    bald = (scalp * (1 - hairy)).sum() > 12 * (scalp * hairy).sum() + 1
    usual = usual.clamp(-0.03, 0.02) - (0.04 if bald else 0)
    seen = torch.where(hairy > 0.5, usual.clamp(min=0.004), usual.clamp(max=-0.004))
    sure = smoothstep(0.02, 0.3, known) * (2 * hairy - 1).abs() * ((seen != usual) + 0.05)
    moved = usual + diffuse(template, (seen - usual)[:, None], sure, usual.new_zeros(1), 0.02)[:, 0]
    return moved.minimum(zones(template).from_ears * 1.5 - 0.008 + 0.02 * (zones(template).from_ears > 0.02))


def _hair_swatch(head: Head, random: torch.Generator) -> tuple[Swatch | None, Tensor]:
    """The hair in the picture that shows most of it, on or off the head, and its colour."""
    fallback = head.vertices.new_tensor([0.16, 0.12, 0.1])
    if not head.views:
        return None, fallback
    view = max(head.views, key=lambda view: float(view.face.masks["hair"].mean()))
    left, top, right, bottom = view.face.window
    scale = Lookup(head, view).pixels_per_metre
    zoom = min(2200 / scale, 2)
    size = (max(int((bottom - top) * zoom), 1), max(int((right - left) * zoom), 1))
    picture = resize(view.face.image[top:bottom, left:right], size).to(fallback.device)
    masks = view.face.masks
    usable = smoothstep(
        0.6, 0.9, blur(resize((masks["hair"] * masks["person"])[..., None], size), 0.001 * scale * zoom + 0.5)
    )[..., 0]
    source = swatch(picture, usable, scale * zoom, _HAIR_CELL * 0.6, random) or swatch(
        picture, usable, scale * zoom, _HAIR_CELL * 0.25, random
    )
    return source, (source.colours.median(0)[0] if source else fallback)


def _median(values: Tensor, weights: Tensor, fallback: Tensor) -> Tensor:
    """The mean of the middle half of `values` [V,3] by brightness, under `weights` [V]."""
    order = values.sum(1).argsort()
    values, weights = values[order], weights[order]
    rank = weights.cumsum(0) / weights.sum().clamp(min=1e-6)
    weights = weights * ((rank > 0.25) & (rank < 0.75))
    return (
        (weights @ values + fallback) / (weights.sum() + 1)
        if weights.sum() < 5
        else weights @ values / weights.sum()
    )


def _hollows(head: Head, normals: Tensor) -> Tensor:
    """A tint [V,3] that shades the folds of the ears and the nostrils, by how much skin looms over them."""
    template, points = head.template, head.vertices
    nose = template.landmarks[numbering.NOSE_BASE].on(points).mean(0)
    ears, tint = template.regions["ears"], torch.ones_like(points)
    nostrils = smoothstep(0.02, 0.014, (points - nose).norm(dim=1)) * template.regions["skin"]
    for amount in (ears * (points[:, 0] > 0), ears * (points[:, 0] < 0), nostrils):
        own = (amount > 0.02).nonzero()[:, 0]
        others = points[own[:: 1 + len(own) // 300]]
        distance = torch.cdist(points[own], others).clamp(min=1e-4)
        above = (normals[own] @ others.T - (normals[own] * points[own]).sum(1, keepdim=True)) / distance
        close = (-(distance / 0.008).square()).clamp(min=-20).exp()
        looming = (above.clamp(min=0) * close).sum(1) / close.sum(1)
        tint[own] = tint[own].lerp(
            points.new_tensor(_HOLLOW_TINT),
            ((0.08 + 0.8 * smoothstep(0.02, 0.6, looming)) * amount[own])[:, None],
        )
    return tint


def _combed(head: Head) -> Tensor:
    """The way that hair lies [V,3]: back from the forehead, then down. On the face it is downwards."""
    template = head.template
    forehead = template.landmarks.on(head.vertices)[numbering.FOREHEAD]
    back = normalize(head.vertices - forehead + forehead.new_tensor([0, 0.03, -0.02]), dim=1)
    down = smoothstep(0.03, 0.14, forehead[2] - head.vertices[:, 2]) * smoothstep(
        0.07, 0.0, head.vertices[:, 1] - forehead[1]
    )
    down = down.maximum(smoothstep(0, -0.02, zones(template).hairline))
    return back.lerp(forehead.new_tensor([0, -1, -0.15]), down[:, None])
