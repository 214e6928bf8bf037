"""The skin and the hair of a head, as far as they can be told from what was seen."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..face import numbering
from ..geometry.mesh import face_normals, vertex_normals
from ..head import Head
from ..pixels import blur, resize, sample, smoothstep
from .atlas import Atlas, atlas
from .diffusion import diffuse
from .grain import Quilt, Swatch, quilt, swatch, without_lines
from .hairline import hair_seen, hairline
from .hollows import hollows
from .lookup import Lookup
from .stains import bearded
from .strands import Strands, strands
from .zones import zones

_SMALL = 256
_SKIN_CELL, _HAIR_CELL = 0.011, 0.012  # metres
_CURLY = 0.4  # hair that is less strandy than this is quilted
_BLACK = 0.06  # added to a colour before its grain scales it, so that black has some


@dataclass(frozen=True, eq=False)
class Brows:
    lines: Tensor  # [V,2] as in `Zones.brow_lines`
    colour: Tensor  # [3]
    softness: float  # metres

    def over(self, skin: Tensor, lines: Tensor) -> Tensor:
        """Paints them on `skin` [N,3], at places whose `lines` are [N,2]."""
        above, width = lines.split(1, 1)
        inside = smoothstep(self.softness, -self.softness, above.abs() - width)
        return skin.lerp(self.colour, 0.85 * inside * smoothstep(0, self.softness, width))


@dataclass(frozen=True, eq=False)
class Layers:
    vertices: Tensor  # [V,3]
    skin: Tensor  # [V,3] colour
    hair: Tensor  # [V,3] colour
    hairline: Tensor  # [V] 1 where the hair is thick and -1 where there is none; it runs on beyond both
    brows: Brows
    skin_grain: Quilt | None
    hair_grain: Quilt | Strands | None

    def paint(self, layout: Atlas, texels: Tensor) -> Tensor:
        """The colours [N,3] of `texels` [N]."""
        values = torch.cat([self.vertices, self.skin, self.hair, self.hairline[:, None], self.brows.lines], 1)
        fragments = layout.at(texels)
        values = fragments.interpolate(values[layout.triangles])[0]
        points, skin, hair, thick, brow_lines = values.split([3, 3, 3, 1, 2], 1)
        skin = self.brows.over(skin, brow_lines)
        corner = fragments.weights[0].argmax(1, keepdim=True)
        near = layout.triangles[fragments.face[0]].gather(1, corner)[:, 0]
        if self.skin_grain:
            bare = (thick[:, 0] < 1.5).nonzero()[:, 0]
            skin[bare] += (skin[bare] + _BLACK) * self.skin_grain.at(points[bare], near[bare])
        if self.hair_grain:
            covered = (thick[:, 0] > -1.5).nonzero()[:, 0]
            detail = self.hair_grain.at(points[covered], near[covered])
            hair[covered] += (hair[covered] + _BLACK) * detail
            # Hair ends strand by strand.
            grey = detail.mean(1, keepdim=True)
            thick[covered] -= (grey / (grey.abs().mean() + 0.01)).clamp(-2, 2) * 0.18
        return skin.lerp(hair, smoothstep(-1, 1, thick))


def read_layers(head: Head, texture: Tensor, confidence: Tensor, random: torch.Generator) -> Layers:
    """From the `texture` [S,S,3] of `head`, as far as `confidence` [S,S] vouches for it."""
    template, zone = head.template, zones(head.template)
    colours, known = _at_vertices(head, texture, confidence)
    open_skin = known * zone.plain * (1 - zone.beard) * (template.regions["face"] + 0.05)
    hairy = hair_seen(head, colours, _median(colours, open_skin, colours.mean(0)))
    bare = smoothstep(0.25, 0.02, hairy)
    tone = _median(colours, open_skin * bare, colours.new_tensor([0.8, 0.62, 0.52]))
    # A shadow or a highlight at the edge of what was seen must not spread. A beard must.
    face, scalp = template.regions["face"], template.regions["scalp"]
    ratio = ((colours + _BLACK) / (tone + _BLACK)).log()
    lighter, redder = ratio.mean(1), ratio[:, 0] - ratio[:, 2]
    chin = _median(ratio, known * zone.plain * zone.beard * face, tone * 0)
    beard = zone.beard * ((lighter < 0) | (redder < -0.05)) * bearded(chin).maximum(face)
    likely = smoothstep(0.25, 0.08, lighter.abs() * (1 - 0.7 * face * (lighter > 0))) + 0.01
    skin_known = (known * bare) ** 2 * likely.maximum(beard).clamp(max=1)
    skin = diffuse(template, colours, skin_known, tone, 0.025 + 0.04 * (zone.beard + face + scalp))

    source, hair_tone = _hair_swatch(head, random)
    hair_known = known * smoothstep(0.75, 0.98, hairy) * smoothstep(-0.005, 0.012, zone.hairline)
    hair = diffuse(
        template,
        colours,
        hair_known**2 * 0.03,
        _median(colours, hair_known, hair_tone).lerp(hair_tone, 0.35),
        0.035,
    )
    drawn = max((view.face.drawn for view in head.views), default=0)
    thick = hairline(head, hairy, known) / (zone.thinning * (1 - 0.7 * drawn))

    normals = vertex_normals(head.vertices, template.triangles)
    skin = skin * hollows(head, normals)
    brows = Brows(_brows(head, known, drawn), (hair_tone * 0.8).minimum(tone * 0.7), 0.0018 - 0.0014 * drawn)
    skin_grain = None if drawn > 0.5 else _skin_grain(head, normals, texture, confidence, skin, bare, random)
    hair_grain = _hair_grain(head, normals, source, thick > -2, len(texture), random) if source else None
    return Layers(head.vertices, skin, hair, thick, brows, skin_grain, hair_grain)


def _at_vertices(head: Head, texture: Tensor, confidence: Tensor) -> tuple[Tensor, Tensor]:
    """The colour [V,3] round each vertex, and how well it is known [V]."""
    layout = atlas(head.template, len(texture))
    seen = torch.cat([texture * confidence[..., None], confidence[..., None]], -1)
    uvs = layout.uvs.new_zeros(len(head.vertices), 2)
    uvs[layout.triangles.flatten()] = layout.uvs.flatten(0, 1)
    values = sample(resize(seen, (_SMALL, _SMALL)), uvs) * head.template.regions["skin"][:, None]
    return values[:, :3] / values[:, 3:].clamp(min=1e-4), values[:, 3]


def _brows(head: Head, known: Tensor, drawn: float) -> Tensor:
    """`Zones.brow_lines` [V,2], with no width unless a fringe or a frame hid the real brows."""
    zone = zones(head.template)
    hidden = bool(zone.brows @ known < 0.3 * zone.brows.sum())
    return zone.brow_lines * known.new_tensor([1, hidden * (1 - 0.65 * drawn)])


def _skin_grain(
    head: Head,
    normals: Tensor,
    texture: Tensor,
    confidence: Tensor,
    skin: Tensor,
    bare: Tensor,
    random: torch.Generator,
) -> Quilt | None:
    template, layout = head.template, atlas(head.template, len(texture))
    face = template.regions["face"][layout.triangles].amin(1) > 0.5
    uv_area = torch.linalg.det(layout.uvs[face, 1:] - layout.uvs[face, :1]).abs().sum()
    density = float(uv_area / face_normals(head.vertices, layout.triangles[face]).norm(dim=1).sum()) ** 0.5
    # The face lies in a small part of the layout.
    (left, top), (right, bottom) = (
        (end * len(texture)).long().tolist() for end in layout.uvs[face].flatten(0, 1).aminmax(dim=0)
    )
    window = slice(top, bottom + 1), slice(left, right + 1)
    plain = atlas(template, _SMALL).bake((zones(template).plain * bare)[:, None])
    usable = resize(plain, (len(texture),) * 2)[window][..., 0] * smoothstep(0.6, 0.95, confidence[window])
    source = swatch(texture[window], usable, density * len(texture), _SKIN_CELL / 2, random)
    if source is None:
        return None

    def cost(vertex: Tensor) -> Tensor:
        # Moles and wrinkles must not repeat, so quiet patches are preferred.
        return torch.cdist(skin[vertex], source.colours) * 12 + (source.loudness - 0.8).abs()

    where = template.regions["skin"] > 0.5
    return quilt(without_lines(source), head.vertices, normals, where, _SKIN_CELL, cost, random)


def _hair_grain(
    head: Head, normals: Tensor, source: Swatch, where: Tensor, size: int, random: torch.Generator
) -> Quilt | Strands | None:
    where = where & (head.template.regions["skin"] > 0.5)
    if not where.any():
        return None
    if source.strandiness.median() > _CURLY:
        bridge = head.template.landmarks.on(head.vertices)[numbering.NOSE_BRIDGE[0]]
        return strands(source, bridge, size, random)
    return quilt(
        source, head.vertices, normals, where, _HAIR_CELL, lambda _: (source.loudness - 0.9).abs(), random
    )


def _hair_swatch(head: Head, random: torch.Generator) -> tuple[Swatch | None, Tensor]:
    """The hair in the picture that shows most of it, on or off the head, and its colour."""
    if not head.views:
        return _usual_hair(head, random)
    view = max(head.views, key=lambda view: float(view.face.masks["hair"].mean()))
    left, top, right, bottom = view.face.window
    scale, masks = Lookup(head, view).pixels_per_metre, view.face.masks
    zoom = min(1600 / scale, 2)
    size = (max(int((bottom - top) * zoom), 1), max(int((right - left) * zoom), 1))
    picture = resize(view.face.image[top:bottom, left:right], size).to(head.vertices.device)
    hair = blur(resize((masks["hair"] * masks["person"])[..., None], size), 0.001 * scale * zoom + 0.5)
    for radius in (0.008, 0.0035):
        if source := swatch(picture, smoothstep(0.6, 0.9, hair[..., 0]), scale * zoom, radius, random):
            return source, source.colours.median(0)[0]
    return _usual_hair(head, random)


def _usual_hair(head: Head, random: torch.Generator) -> tuple[Swatch | None, Tensor]:
    """Straight and dark brown, for when none shows."""
    colour = head.vertices.new_tensor([0.16, 0.12, 0.1])
    streaks = torch.randn(1, 96, 1, generator=random).to(colour.device).expand(96, -1, -1)
    picture = colour * (1 + 0.3 * blur(streaks, 0.6))
    return swatch(picture, torch.ones_like(picture[..., 0]), 1600, 0.008, random), colour


def _median(values: Tensor, weights: Tensor, fallback: Tensor) -> Tensor:
    """The mean of the middle half of `values` [V,3] by brightness; `fallback` if `weights` [V] are slight."""
    order = values.sum(1).argsort()
    values, weights = values[order], weights[order]
    rank = weights.cumsum(0) / weights.sum().clamp(min=1e-6)
    weights = weights * ((rank > 0.25) & (rank < 0.75))
    doubt = (5 - weights.sum()).clamp(min=0)
    return (weights @ values + fallback * doubt) / (weights.sum() + doubt)
