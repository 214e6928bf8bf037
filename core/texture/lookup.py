"""How a view's picture lies on the head: where each texel is in it, and what it shows there."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..geometry.expression import posed
from ..geometry.mesh import vertex_normals
from ..head import Head, View
from ..pixels import blur, erode, pixel_centres, resize, sample, smoothstep
from ..render.raster import rasterize
from .atlas import Atlas

_GRID = 640  # pixels across the head, for the depth test and the masks


@dataclass(frozen=True, eq=False)
class Lookup:
    """One view of a head, framed in the box of pixels that the head covers."""

    head: Head
    view: View

    @cached_property
    def vertices(self) -> Tensor:
        return posed(self.head, self.view)

    @cached_property
    def projected(self) -> Tensor:
        """[V,3] pixels and depth"""
        return self.view.camera.project(self.vertices)

    @cached_property
    def box(self) -> tuple[int, int, int, int]:
        """Left, top, right, bottom; inside the picture, and never empty."""
        height, width = self.view.camera.size
        (left, top), (right, bottom) = (end.tolist() for end in self.projected[:, :2].aminmax(dim=0))
        left, top = min(max(int(left) - 2, 0), width - 1), min(max(int(top) - 2, 0), height - 1)
        return (
            left,
            top,
            max(min(int(right) + 3, width), left + 1),
            max(min(int(bottom) + 3, height), top + 1),
        )

    @cached_property
    def pixels_per_metre(self) -> float:
        camera = self.view.camera
        return camera.focal / float(self.projected[:, 2].median()) if camera.perspective else camera.focal

    @cached_property
    def per_vertex(self) -> Tensor:
        """[V,4]: the place in the box (0..1), the depth, and the cosine to the camera."""
        corner, far = self.projected.new_tensor(self.box).view(2, 2)
        normals = vertex_normals(self.vertices, self.head.template.triangles)
        facing = (normals * self.view.camera.towards(self.vertices)).sum(1, keepdim=True)
        return torch.cat(
            [(self.projected[:, :2] - corner) / (far - corner), self.projected[:, 2:], facing], 1
        )

    def places(self, atlas: Atlas) -> Tensor:
        """`per_vertex` at each texel: [S,S,4]."""
        return atlas.bake(self.per_vertex)

    def shown(self, places: Tensor, exclude: Tensor | None = None) -> Tensor:
        """How far `places` [...,4] are plainly visible as skin, and as hair: [...,2].

        `exclude` [h,w] covers the whole picture, and is 1 where it must not be used.
        """
        maps = sample(self._maps, places[..., :2])
        # Against the nearest depth close by, so that an occluder's soft edge is left out too.
        facing = places[..., 3].clamp(0.12, 1)
        allowed = 0.0015 + 2.5 * self._metres_per_cell * (1 - facing.square()).sqrt() / facing
        visible = smoothstep(2 * allowed, allowed, places[..., 2] - maps[..., 0]) * (places[..., 3] > 0)
        visible *= smoothstep(0, 0.01, torch.minimum(places[..., :2], 1 - places[..., :2]).amin(-1))
        if exclude is not None:
            corner, far = places.new_tensor(self.box).view(2, 2)
            whole = (corner + places[..., :2] * (far - corner)) / places.new_tensor(
                self.view.camera.size[::-1]
            )
            visible *= 1 - sample(exclude[..., None].to(places), whole)[..., 0].clamp(0, 1)
        return maps[..., 1:] * visible[..., None]

    @cached_property
    def _size(self) -> tuple[int, int]:
        left, top, right, bottom = self.box
        scale = _GRID / max(right - left, bottom - top)
        return math.ceil((bottom - top) * scale), math.ceil((right - left) * scale)

    @cached_property
    def _metres_per_cell(self) -> float:
        return (self.box[2] - self.box[0]) / self._size[1] / self.pixels_per_metre

    @cached_property
    def _maps(self) -> Tensor:
        """Over the box [h,w,3]: the nearest depth, then usable skin and usable hair."""
        template, face, (height, width) = self.head.template, self.view.face, self._size
        points = self.per_vertex[:, :3] * self.vertices.new_tensor([width, height, 1])
        corners = points[template.triangles].masked_fill(template.faces_of("extras")[:, None, None], math.nan)
        fragments = rasterize(corners, self._size, self.view.camera.perspective)
        depth = erode(fragments.depth.clamp(max=float(self.projected[:, 2].max())), 1)
        # A turned nose is never placed exactly, and its edge would be printed on the cheek far behind it.
        depth = depth.minimum(erode(depth, 5) + 0.012)

        corner, far = points.new_tensor(self.box).view(2, 2)
        xy = corner + pixel_centres(self._size, points.device) / points.new_tensor([width, height]) * (
            far - corner
        )
        person, skin, hair = (face.mask_at(name, xy) for name in ("person", "skin", "hair"))
        blurry = 1 / self.pixels_per_metre  # a pixel at an edge holds both sides
        clear = self._inside(person, 0.001 + blurry) * self._inside(skin + hair, 0.001 + blurry)
        # Eye whites and teeth: what lies behind the lids and lips, with a margin.
        behind = fragments.covered & ~template.faces_of("skin")[fragments.face]
        clear *= self._inside(1 - self._with_whites(behind.float(), skin), 0.0002 + blurry / 2)
        share = (hair / (skin + hair).clamp(min=1e-3)).clamp(0, 1)
        return torch.stack([depth, clear * (1 - share), clear * share], -1)

    def _with_whites(self, openings: Tensor, skin: Tensor) -> Tensor:
        """`openings` [h,w] grown over any white just outside them, where a lid or a lip fell short."""
        left, top, right, bottom = self.box
        picture = resize(self.view.face.image[top:bottom, left:right], self._size).to(skin.device)
        red, _, blue = picture.unbind(-1)
        warmth = (red - blue) / (red + blue + 0.05)
        nearness = blur(openings[..., None], 0.0015 / self._metres_per_cell)[..., 0]
        around = (nearness > 0.01) & (nearness < 0.1) & (skin > 0.5)
        if not around.any():
            return openings
        white = (warmth < 0.4 * warmth[around].median()) & (blue > blue[around].median())
        return openings.maximum((white & (nearness > 0.03)).float())

    def _inside(self, mask: Tensor, margin: float) -> Tensor:
        """0 at the edge of `mask` [h,w], rising to 1 about twice `margin` metres inside."""
        soft = blur(smoothstep(0.3, 0.7, mask)[..., None], max(margin / self._metres_per_cell, 0.5))
        return smoothstep(0.7, 0.97, soft[..., 0])
