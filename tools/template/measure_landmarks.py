"""Finds where the detector's landmarks lie in the layout, and writes landmarks.json.

    python -m avatartex.tools.template.measure_landmarks MODELS_FOLDER TEXTURE...

It renders random heads in the given HiFi3D++-layout textures from several sides, and slides each
landmark over the skin to where it best explains all detections. Build the template again after it.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from ...core.face import numbering
from ...core.face.find import find_landmarks, load_face_models
from ...core.face.models import FaceModels
from ...core.formats.images import load_image
from ...core.formats.template import builtin_template
from ...core.geometry.mesh import vertex_normals
from ...core.geometry.template import Anchors, Template
from ...core.pixels import smoothstep
from ...core.render.camera import Camera
from ...core.render.raster import Fragments, rasterize
from .portraits import picture, portrait_camera
from .regions import LAYOUT_SIZE

_POSES = [(0, 0), (0, 12), (0, -12), (14, 0), (-14, 0), (28, 5), (-28, -5)]


def front_view(template: Template, size: int) -> tuple[Fragments, Camera]:
    """The mean head with parted lips."""
    parted = template.vertices + 0.2 * template.expressions[template.expression_names.index("jawOpen")]
    camera = portrait_camera(template, 0, 0, size)
    return rasterize(camera.project(parted)[template.triangles], camera.size, True), camera


def measure(template: Template, textures: list[Tensor], models: FaceModels) -> Tensor:
    """UVs [468,2]."""
    random = torch.Generator().manual_seed(0)
    skin = template.faces_of("skin")
    centres = Anchors(template.triangles[skin], torch.full((int(skin.sum()), 3), 1 / 3))
    shots = []
    for texture in textures * 3:
        for yaw, pitch in _POSES:
            shape = torch.randn(len(template.identity), generator=random) * 0.5
            vertices = template.vertices + torch.tensordot(shape, template.identity, 1)
            camera = portrait_camera(template, yaw, pitch, 448)
            found = find_landmarks(picture(template, vertices, texture, camera), models)[
                : numbering.ON_SKIN, :2
            ]
            normals = centres.on(vertex_normals(vertices, template.triangles))
            shots.append(
                (camera.project(centres.on(vertices))[:, :2], normals @ camera.rotation[2], found, yaw)
            )

    # Each triangle is scored as the home of each landmark; hidden ones cost extra.
    cost = sum(
        torch.cdist(found, xy).square() + (3 * smoothstep(0.1, -0.3, facing) * (yaw == 0)).square()
        for xy, facing, found, yaw in shots
    ) / len(shots)
    hidden = ~_seen_from_some_side(template)[skin]
    cost = torch.as_tensor(cost).masked_fill(hidden, torch.inf)
    uvs = (-cost / 0.3).softmax(1) @ template.triangle_uvs[skin].mean(1)
    return _symmetric(_on_rims(template, uvs, centres.on(template.vertices)[cost.argmin(1)]))


def _seen_from_some_side(template: Template) -> Tensor:
    seen = torch.zeros(len(template.triangles), dtype=torch.bool)
    for yaw, pitch in [(0, 0), (25, -15), (-25, -15)]:
        camera = portrait_camera(template, yaw, pitch, 1500)
        seen[rasterize(camera.project(template.vertices)[template.triangles], camera.size, True).face] = True
    return seen


def _on_rims(template: Template, uvs: Tensor, points: Tensor) -> Tensor:
    """Moves the lids' and inner lips' landmarks, but for the corners, onto the very edge of the opening."""
    fragments, camera = front_view(template, 3000)
    skin = template.faces_of("skin")[fragments.face] & fragments.covered
    opening = fragments.covered & ~skin
    pixel_uvs, xy = fragments.interpolate(template.triangle_uvs), camera.project(points)[:, :2]
    uvs = uvs.clone()
    for shift, curves in (
        (-1, [*numbering.UPPER_LID.values(), numbering.UPPER_LIP_INNER]),
        (1, [*numbering.LOWER_LID.values(), numbering.LOWER_LIP_INNER]),
    ):
        rim = (skin & opening.roll(shift, 0)).nonzero()
        inner = [index for curve in curves for index in curve[1:-1]]
        nearest = rim[
            ((rim.flip(1)[None] - xy[inner, None]) * xy.new_tensor([1, 0.15])).norm(dim=-1).argmin(1)
        ]
        uvs[inner] = pixel_uvs[nearest[:, 0], nearest[:, 1]]
    return uvs


def _symmetric(uvs: Tensor) -> Tensor:
    mirrored = uvs * uvs.new_tensor([-1, 1]) + uvs.new_tensor([1, 0])
    partner = linear_sum_assignment(torch.cdist(uvs, mirrored).square())[1]
    return (uvs + mirrored[partner]) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("textures", type=Path, nargs="+")
    arguments = parser.parse_args()
    textures = [load_image(path) for path in arguments.textures]
    uvs = measure(builtin_template(), textures, load_face_models(arguments.models, torch.device("cpu")))
    pixels = np.round(uvs.double().numpy() * LAYOUT_SIZE, 1).tolist()
    Path(__file__).with_name("landmarks.json").write_text(json.dumps(pixels) + "\n")


if __name__ == "__main__":
    main()
