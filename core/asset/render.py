"""Pictures of a finished head, drawn from the very data that is exported."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from PIL import ImageColor
from torch import Tensor
from torch.nn.functional import avg_pool2d, embedding_bag

from ..colour import to_linear, to_srgb
from ..errors import AvatarTexError
from ..geometry.mesh import face_normals
from ..pixels import resize, sample
from ..progress import Progress, silent
from ..render.camera import Camera
from ..render.raster import rasterize
from .asset import Asset, Map, Material

BACKGROUND = "#383b40"
_SPECULAR = 0.04  # of any non-metal, seen head on
_LAMP_WIDTH = 0.035  # the least GGX width: the lamp is no point
_SUPERSAMPLED_PIXELS = 2048**2


@dataclass(frozen=True)
class Light:
    """A white lamp that stays put beside the camera, and even light from everywhere else."""

    strength: float = 0.5  # the lamp's share; at 0 the picture shows the textures' own colours
    yaw: float = -30  # degrees to the right of the camera
    pitch: float = 25  # degrees above it

    def direction(self, camera: Camera) -> Tensor:
        origin = torch.zeros_like(camera.translation)
        return Camera.orbit(origin, 1, (1, 1), self.yaw, self.pitch).rotation[2] @ camera.rotation


def framing(asset: Asset, size: int, yaw: float = 0, pitch: float = 0) -> Camera:
    """A square view that holds the head, at the same scale from every side."""
    low, high = asset.vertices.aminmax(dim=0)
    centre = (low + high) / 2
    reach = float((asset.vertices - centre).norm(dim=1).amax())
    return Camera.orbit(centre, reach * 1.05, (size, size), yaw, pitch, distance=reach * 7)


def turntable(
    asset: Asset, size: int, frames: int, yaw: float = 0, pitch: float = 0, turn: float = 360
) -> list[Camera]:
    """Views in even steps over `turn` degrees. A whole turn loops without a repeated frame."""
    return [framing(asset, size, yaw + turn * frame / frames, pitch) for frame in range(frames)]


def render_asset(
    asset: Asset, camera: Camera, weights: Mapping[str, float] | None = None, light: Light | None = None
) -> Tensor:
    """The head with the named expressions mixed in: [H,W,4], its colour multiplied by its coverage."""
    return next(render_frames(asset, [camera], [weights or {}], light or Light()))


def render_frames(
    asset: Asset,
    cameras: Sequence[Camera],
    weights: Sequence[Mapping[str, float]],
    light: Light,
    progress: Progress = silent,
) -> Iterator[Tensor]:
    """`render_asset` for each camera and set of weights in turn."""
    scene = _Scene(asset, cameras[0])
    for done, (camera, mix) in enumerate(zip(cameras, weights, strict=True), 1):
        picture = scene.draw(camera, *asset.morphed(mix), light)
        progress(done / len(cameras), picture[..., :3])
        yield picture


def on_background(picture: Tensor, colour: str = BACKGROUND) -> Tensor:
    """A rendered `picture` [H,W,4] over a plain CSS colour: [H,W,3]."""
    try:
        levels = ImageColor.getrgb(colour.strip())[:3]
    except ValueError as error:
        raise AvatarTexError(f"{colour[:60]!r} is not a colour. Write it like #ffffff or black.") from error
    return picture[..., :3] + (1 - picture[..., 3:]) * (picture.new_tensor(levels) / 255).clamp(0, 1)


def preview(asset: Asset, size: int = 320) -> Tensor:
    """The head from the front, half turned, and from behind the ear, side by side: [size, 3 size, 3]."""
    cameras = [framing(asset, size, yaw) for yaw in (0, 40, -125)]
    return on_background(torch.cat(list(render_frames(asset, cameras, [{}] * len(cameras), Light())), 1))


class _Scene:
    """What stays the same from frame to frame."""

    def __init__(self, asset: Asset, camera: Camera) -> None:
        self.asset = asset
        self.samples = 2 if math.prod(camera.size) <= _SUPERSAMPLED_PIXELS else 1
        surfaces = asset.surfaces.values()
        self.triangles = torch.cat([surface.vertex[surface.triangles] for surface in surfaces])
        self.starts = [0, *torch.tensor([len(surface.triangles) for surface in surfaces]).cumsum(0).tolist()]
        # A map much finer than the picture would shimmer. The whole layout is about three heads wide.
        depth = float(camera.project(asset.vertices.mean(0))[2]) if camera.perspective else 1
        head_pixels = (
            camera.focal / abs(depth) * float(asset.vertices[:, 0].amax() - asset.vertices[:, 0].amin())
        )
        self.finest = max(round(4 * head_pixels * self.samples), 64)
        self.maps: dict[Map, Tensor] = {}

    def draw(self, camera: Camera, vertices: Tensor, normals: Tensor, light: Light) -> Tensor:
        size = (camera.size[0] * self.samples, camera.size[1] * self.samples)
        towards = camera.towards(vertices)
        facing = (face_normals(vertices, self.triangles) * towards[self.triangles[:, 0]]).sum(1) > 0
        front = facing.nonzero()[:, 0]
        corners = replace(camera, size=size).project(vertices)[self.triangles[front]]
        fragments = rasterize(corners, size, camera.perspective)
        pixel = fragments.covered.flatten().nonzero()[:, 0]
        face = front[fragments.face.flatten()[pixel]]

        picture = vertices.new_zeros(size[0] * size[1], 4)
        for (name, surface), start, end in zip(
            self.asset.surfaces.items(), self.starts, self.starts[1:], strict=False
        ):
            own = ((face >= start) & (face < end)).nonzero()[:, 0]
            if not len(own):
                continue
            material = self.asset.materials[name]
            values = [surface.uvs]
            lit = light.strength > 0 and not material.unlit
            if lit:
                values += [normals[surface.vertex], towards[surface.vertex]]
                values += [self.asset.tangents] if material.normal else []
            points = surface.triangles.index_select(0, face[own] - start)
            blended = _blend(
                torch.cat(values, 1), points, fragments.weights.view(-1, 3).index_select(0, pixel[own])
            )
            colour = self._read(material.colour, blended[:2])
            if lit:
                colour = self._shade(material, colour, blended, light.direction(camera), light.strength)
            picture.index_copy_(0, pixel[own], torch.cat([colour, torch.ones_like(colour[:1])]).T)
        return avg_pool2d(picture.view(1, *size, 4).movedim(-1, 1), self.samples)[0].movedim(0, -1)

    def _shade(self, material: Material, colour: Tensor, at: Tensor, lamp: Tensor, strength: float) -> Tensor:
        """glTF's material for a non-metal. `at` holds UV, normal, view and maybe tangent, channels first."""
        uv, normal, view = at[:2], _unit(at[2:5]), at[5:8]
        if material.normal:
            x, y, z = self._read(material.normal, uv) * 2 - 1
            tangent = at[8:11]
            bitangent = torch.linalg.cross(normal, tangent, dim=0) * at[11]
            normal = _unit(tangent * x + bitangent * y + normal * z)
        roughness = material.roughness
        rough = self._read(roughness, uv)[1] if isinstance(roughness, Map) else at.new_tensor(roughness)
        width = rough.square().clamp(min=_LAMP_WIDTH).square()

        to_lamp, to_view = (lamp @ normal).clamp(min=0), (normal * view).sum(0).clamp(min=1e-3)
        halfway = (normal * _unit(view + lamp[:, None])).sum(0)
        lobe = width / (halfway.square() * (width - 1) + 1).square()
        shadowing = math.prod(c + (width + (1 - width) * c.square()).sqrt() for c in (to_lamp, to_view))
        gloss = _SPECULAR * lobe / shadowing * to_lamp
        diffuse = 1 - strength + 1.25 * strength * to_lamp
        return to_srgb((to_linear(colour) * diffuse + 1.25 * strength * gloss).clamp(0, 1))

    def _read(self, picture: Map, uv: Tensor) -> Tensor:
        """`picture` at `uv` [2,N]: [3,N]."""
        if picture not in self.maps:
            height, width = picture.pixels.shape[:2]
            scale = min(self.finest / height, 1)
            self.maps[picture] = resize(picture.pixels / 255, (round(height * scale), round(width * scale)))
        return sample(self.maps[picture], uv.T).T


def _blend(values: Tensor, points: Tensor, weights: Tensor) -> Tensor:
    """Per-point `values` [V,C] mixed by barycentric `weights` [N,3] of `points` [N,3]: [C,N]."""
    return embedding_bag(points, values, per_sample_weights=weights, mode="sum").T.contiguous()


def _unit(vectors: Tensor) -> Tensor:
    return vectors * vectors.square().sum(0).clamp(min=1e-20).rsqrt()
