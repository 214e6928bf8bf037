"""What the texture stages need to know about a template's surface, worked out from its regions."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from scipy.spatial import cKDTree
from torch import Tensor
from torch.nn.functional import interpolate

from ..face import numbering
from ..geometry.mesh import edges
from ..geometry.template import Template
from ..pixels import smoothstep
from .diffusion import diffuse


@dataclass(frozen=True, eq=False)
class Zones:
    """Each zone is per vertex."""

    template: Template

    @cached_property
    def hairline(self) -> Tensor:
        """Metres inside the template's hairline, negative outside: [V]."""
        scalp, on_skin = self.template.regions["scalp"], self.template.regions["skin"] > 0.5
        inside = self.distance_to((scalp < 0.5) & on_skin)
        far = torch.where(scalp > 0.5, inside, -self.distance_to(scalp > 0.5))
        # Close to the line, the region's own ramp is smoother than distances between vertices.
        rough = torch.lerp((scalp - 0.5) * 0.024, far, smoothstep(0.008, 0.02, far.abs()))
        rough = rough.minimum(self.clear_of_ears) - 0.006 * self._nape
        return diffuse(self.template, rough[:, None], torch.full_like(rough, 0.15), rough[:, None], 1)[:, 0]

    @cached_property
    def clear_of_ears(self) -> Tensor:
        """The most that `hairline` may be, so that a strip of skin runs round each ear: [V]."""
        return self.from_ears * (1 + self.from_ears / 0.03) - 0.007

    @cached_property
    def thinning(self) -> Tensor:
        """Metres to each side of the hairline over which hair thins out: [V]."""
        return 0.005 + 0.007 * self._nape

    @cached_property
    def _neck_edge(self) -> Tensor:
        pairs, of_face = edges(self.template.triangles[self.template.faces_of("skin")])
        on_edge = torch.zeros_like(self.template.mirror, dtype=torch.bool)
        on_edge[pairs[torch.bincount(of_face.flatten()) == 1]] = True
        return on_edge & (self.template.regions["neck"] > 0.5)

    @cached_property
    def _nape(self) -> Tensor:
        below = self._marks[numbering.NOSE_BRIDGE[0], 1] - self.template.vertices[:, 1]
        return smoothstep(0.01, 0.07, below) * smoothstep(0.01, 0.035, self.from_ears)

    @cached_property
    def beard(self) -> Tensor:
        """Where one may grow: [V]."""
        x, y, z = self.template.vertices.unbind(1)
        # Its upper edge climbs from under the nose to the sideburns.
        top = self._marks[numbering.NOSE_BASE[3], 1] + 0.035 * smoothstep(0.045, 0.075, x.abs())
        before_ears = smoothstep(-0.03, -0.012, z - self._marks[numbering.CHEEKS[0], 2])
        return (
            smoothstep(0.004, -0.006, y - top)
            * smoothstep(0.55, 0.15, self.template.regions["neck"])
            * before_ears
        )

    @cached_property
    def nose(self) -> Tensor:
        """[V]"""
        marks = self._marks[numbering.NOSE_BRIDGE[2:] + numbering.NOSE_BASE]
        return smoothstep(0.018, 0.012, torch.cdist(self.template.vertices, marks).amin(1))

    @cached_property
    def brow_lines(self) -> Tensor:
        """Metres above the middle line of the nearer brow, and the brow's half width there: [V,2]."""
        ring, points = numbering.BROW["left"], self.template.vertices
        middle = (self._marks[ring[:5]] + self._marks[ring[:4:-1]]) / 2  # from the temple to the nose
        line = interpolate(middle.T[None], 40, mode="linear", align_corners=True)[0].T
        x = points[:, 0].abs()
        step = (x[:, None] - line[:, 0]).abs().argmin(1)
        ends = smoothstep(0.003, -0.012, x - line[0, 0]) * smoothstep(-0.005, 0.002, x - line[-1, 0])
        in_front = points[:, 2] > line[:, 2].min() - 0.02
        return torch.stack([points[:, 1] - line[step, 1], (0.0028 + 0.0016 * step / 40) * ends * in_front], 1)

    @cached_property
    def brows(self) -> Tensor:
        """[V]"""
        above, width = self.brow_lines.unbind(1)
        return (
            smoothstep(0.001, -0.001, above.abs() - width) * (width > 0.001) * self.template.regions["skin"]
        )

    @cached_property
    def round_brows(self) -> Tensor:
        """The brows and the skin round them, down to the lashes: [V]."""
        points, eyes = self.template.vertices, self._marks[numbering.EYE["left"] + numbering.EYE["right"]]
        above = smoothstep(0, 0.005, points[:, 1] - eyes[:, 1].mean())
        off_lids = smoothstep(0.0035, 0.006, torch.cdist(points, eyes).amin(1))
        return smoothstep(0.03, 0.022, self.distance_to(self.brows > 0.5)) * above * off_lids

    @cached_property
    def _marks(self) -> Tensor:
        return self.template.landmarks.on(self.template.vertices)

    @cached_property
    def from_ears(self) -> Tensor:
        """[V] metres"""
        return self.distance_to(self.template.regions["ears"] > 0.5)

    @cached_property
    def trusted(self) -> Tensor:
        """How far a picture's skin, and its hair, belong at each vertex: [V,2].

        Hair well outside the hairline hangs in front of the skin. The picture's ears never lie
        exactly on the mesh's, and would show twice.
        """
        skin = smoothstep(0.003, 0.014, self.from_ears)
        skin *= smoothstep(0.008, 0.025, self.distance_to(self._neck_edge))  # a collar is always near
        hair = smoothstep(-0.019, -0.011, self.hairline) * smoothstep(0.002, 0.006, self.from_ears)
        return torch.stack([skin, hair], 1)

    @cached_property
    def plain(self) -> Tensor:
        """1 on skin that has no feature of its own, and so can lend its grain: [V]."""
        return smoothstep(0.008, 0.013, self.from_features) * smoothstep(0.002, 0.006, self.from_ears)

    @cached_property
    def from_features(self) -> Tensor:
        """Metres [V] from the outlines of eyes, brows, lips and nostrils."""
        features = [*numbering.EYE.values(), *numbering.BROW.values(), numbering.LIPS, numbering.NOSE_BASE]
        return torch.cdist(self.template.vertices, self._marks[[i for each in features for i in each]]).amin(
            1
        )

    @cached_property
    def mirrored_uvs(self) -> Tensor:
        """For each corner of the skin's triangles, the UV of its place on the other side: [F,3,2]."""
        template, skin = self.template, self.template.faces_of("skin")
        triangles, uvs = template.triangles[skin], template.triangle_uvs[skin]
        # On a seam a vertex has several UVs. The triangle's middle says which side is meant.
        middles = template.vertices[triangles].mean(1, keepdim=True).expand(-1, 3, -1).flatten(0, 1)
        corners, uvs = triangles.flatten(), uvs.flatten(0, 1)
        index = corners[:, None].expand(-1, 2)
        low, high = (
            uvs.new_zeros(len(template.vertices), 2).scatter_reduce(0, index, uvs, way, include_self=False)
            for way in ("amin", "amax")
        )
        on_seam, partners = (low != high).any(1), template.mirror[corners]
        result = low[partners]
        asking, offering = on_seam[partners].nonzero()[:, 0], on_seam[corners].nonzero()[:, 0]
        if len(asking):
            keys = torch.cat([corners[offering, None], middles[offering]], 1)
            wanted = torch.cat([partners[asking, None], middles[asking] * middles.new_tensor([-1, 1, 1])], 1)
            result[asking] = uvs[offering[_nearest(keys, wanted)[1]]]
        return result.view(-1, 3, 2)

    def distance_to(self, where: Tensor) -> Tensor:
        """Metres [V] to the nearest vertex of `where` [V], up to 5 cm."""
        points = self.template.vertices
        return _nearest(points[where], points, 0.05)[0].clamp(max=0.05)


def _nearest(points: Tensor, queries: Tensor, within: float = torch.inf) -> tuple[Tensor, Tensor]:
    distance, index = cKDTree(points.cpu().numpy()).query(queries.cpu().numpy(), distance_upper_bound=within)
    return torch.from_numpy(distance).float().to(points.device), torch.from_numpy(index).to(points.device)


@lru_cache(maxsize=2)
def zones(template: Template) -> Zones:
    return Zones(template)
