"""Builds the built-in template: python -m avatartex.tools.template.build ANNY_WHEEL"""

import argparse
import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import trimesh
from scipy.spatial import cKDTree

from ...core.face import numbering
from ...core.formats.template import BUILTIN, save_template
from ...core.geometry.template import PARTS, Anchors, Template
from ...core.pixels import smoothstep
from .cage import Surface, cut_head
from .eyes import eyeball
from .identity import population, principal_shapes, sliders
from .makehuman import MakeHuman
from .piece import Piece
from .quads import triangulated
from .regions import LAYOUT_SIZE, skin_regions
from .teeth import teeth
from .unwrap import unwrap

WHEEL_SHA256 = "bad70bdc2be0dfa9880d60129c3a1339678f08f493184f637dc2825c3e27b8d2"  # anny 0.6.2
HERE = Path(__file__).parent
_IDENTITY_MODES = 90
_IRIS_ANGLE = 0.46  # radians from the middle of the iris to its rim


def build(source: MakeHuman) -> Template:
    layout, shape = (json.loads((HERE / f"{name}.json").read_text()) for name in ("layout", "shape"))
    landmark_uvs = np.array(json.loads((HERE / "landmarks.json").read_text())) / LAYOUT_SIZE
    surface = cut_head(source.base, layout["neck_edge"])
    morphs, amounts = population(source)
    mean = source.base.vertices + np.tensordot(amounts.mean(0), morphs, 1)
    mean += sum(morph * shape["sliders"].get(name, 0) for name, morph in sliders(source).items())
    mean = (mean - mean[source.base.vertices_of("joint-head")].mean(0)) * shape["scale"]

    pieces = _loose_pieces(source, mean)
    carry = _Carrier(source, surface, mean, pieces)
    vertices = np.concatenate([surface.from_base @ mean, *(piece.vertices for piece in pieces.values())])
    starts = np.cumsum([surface.from_base.shape[0], *(len(piece.vertices) for piece in pieces.values())])
    spans = {part: slice(*starts[k : k + 2]) for k, part in enumerate(pieces)}
    quads = np.concatenate(
        [surface.quads, *(piece.quads + spans[part].start for part, piece in pieces.items())]
    )
    parts = np.concatenate(
        [surface.parts, *([PARTS.index(part)] * len(piece.quads) for part, piece in pieces.items())]
    )
    mirror = cKDTree(vertices).query(vertices * [-1, 1, 1])[1]
    uvs = np.concatenate(
        [_surface_uvs(surface, vertices, mirror, layout), *(piece.uvs for piece in pieces.values())]
    )

    skin, skin_quads, skin_uvs = surface.vertices_of("skin"), quads[parts == 0], uvs[parts == 0]
    vertex_uvs = np.zeros((len(vertices), 2))
    vertex_uvs[skin_quads] = skin_uvs
    ears = (surface.from_base @ source.painted("ears"))[skin]
    scalp = np.array(layout["scalp"]) / LAYOUT_SIZE
    regions: dict[str, np.ndarray] = {}
    owners: list[tuple[np.ndarray | slice, dict[str, np.ndarray]]] = [
        (skin, skin_regions(vertices[skin], vertex_uvs[skin], landmark_uvs, scalp, ears)),
        *((spans[part], piece.regions) for part, piece in pieces.items()),
    ]
    for where, named in owners:
        for name, values in named.items():
            regions.setdefault(name, np.zeros(len(vertices)))[where] = values

    importance = regions["skin"] * (0.3 + regions["face"]) * (1 - 0.8 * regions["ears"])
    identity = principal_shapes(
        vertices, carry(morphs * shape["scale"]), amounts, importance, _IDENTITY_MODES
    )
    # The sliders tie the back of the skull to the face in ways that no real population does.
    back = smoothstep(0.04, -0.06, torch.from_numpy(vertices[:, 2])).numpy() * regions["skin"]
    identity[..., 2] *= 1 - back
    vertices[:, 2] += shape["shorter_skull"] * back
    names = source.morph_names("faceunits")
    expressions = carry(np.stack([source.morph(name) for name in names]) * shape["scale"])
    joints = {part: _average(spans[part], len(vertices)) for part in ("eye_left", "eye_right")}
    joints["head"] = (
        _average(regions["ears"] > 0.5, len(vertices)) * 0.6
        + _average(regions["neck"] > 0, len(vertices)) * 0.4
    )
    joints["neck"] = _average(regions["neck"] == 1, len(vertices))

    corners, weights = _anchored(skin_quads, skin_uvs, landmark_uvs)
    irises = np.concatenate([_iris_corners(vertices, spans[f"eye_{side}"]) for side in numbering.IRIS])
    anchors = Anchors(_tensor(np.r_[corners, irises]), _tensor(np.r_[weights, np.full(irises.shape, 1 / 3)]))
    return Template(
        "builtin", "hifi3d++", _tensor(vertices), _tensor(quads), _tensor(uvs), _tensor(parts), anchors,
        {name: _tensor(values) for name, values in regions.items()}, _tensor(mirror),
        {name: _tensor(values) for name, values in joints.items()},
        _tensor(identity), _tensor(expressions), tuple(names),
    )  # fmt: skip


_HELPERS = {
    "eye_left": "helper-l-eye",
    "eye_right": "helper-r-eye",
    "teeth_upper": "helper-upper-teeth",
    "teeth_lower": "helper-lower-teeth",
}


def _loose_pieces(source: MakeHuman, mean: np.ndarray) -> dict[str, Piece]:
    """Our eyes and teeth, where MakeHuman's crude helpers are."""
    pieces = {}
    for part, group in _HELPERS.items():
        helper = mean[source.base.vertices_of(group)]
        if part.startswith("eye"):
            ball, radius = eyeball(), np.ptp(helper[:, :2], axis=0).mean() / 2
            pieces[part] = replace(ball, vertices=helper.mean(0) + ball.vertices * radius)
        else:
            pieces[part] = teeth(helper, upper=part == "teeth_upper")
    return pieces


class _Carrier:
    """Turns MakeHuman's offsets [N,V,3] into ours. A loose piece takes its helper's affine motion."""

    def __init__(
        self, source: MakeHuman, surface: Surface, mean: np.ndarray, pieces: dict[str, Piece]
    ) -> None:
        self._surface = surface
        self._followers = []
        for part, piece in pieces.items():
            helper = source.base.vertices_of(_HELPERS[part])
            follow = np.insert(piece.vertices, 3, 1, 1) @ np.linalg.pinv(np.insert(mean[helper], 3, 1, 1))
            self._followers.append((helper, follow))

    def __call__(self, offsets: np.ndarray) -> np.ndarray:
        surface = np.stack([self._surface.from_base @ each for each in offsets])
        return np.concatenate(
            [surface, *(follow @ offsets[:, helper] for helper, follow in self._followers)], 1
        )


def _surface_uvs(surface: Surface, vertices: np.ndarray, mirror: np.ndarray, layout: dict) -> np.ndarray:
    """The skin in the HiFi3D++ layout, and each other part in a unit square of its own: [P,4,2]."""
    pins = {
        int(surface.index_of([int(key)])[0]): np.array(uv) / LAYOUT_SIZE for key, uv in layout["pins"].items()
    }
    uvs = surface.base_uvs.copy()
    for part in np.unique(surface.parts):
        own = surface.parts == part
        if PARTS[part] == "skin":
            uvs[own] = unwrap(vertices, surface.quads[own], mirror, pins)
        else:
            uvs[own] = (uvs[own] - uvs[own].min((0, 1))) / np.ptp(uvs[own], axis=(0, 1))
    return uvs


def _anchored(quads: np.ndarray, uvs: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners [N,3] and weights [N,3] of UV `points` [N,2]."""
    flat = np.insert(uvs.reshape(-1, 2), 2, 0, 1) * LAYOUT_SIZE
    chart = trimesh.Trimesh(flat, triangulated(np.arange(len(flat)).reshape(-1, 4)), process=False)
    nearest, _, face = trimesh.proximity.closest_point(chart, np.insert(points, 2, 0, 1) * LAYOUT_SIZE)
    return triangulated(quads)[face], trimesh.triangles.points_to_barycentric(chart.triangles[face], nearest)


def _iris_corners(vertices: np.ndarray, eye: slice) -> np.ndarray:
    """Vertices [5,3] whose means are the iris's middle, then its +X, +Y, -X and -Y ends."""
    ball = vertices[eye] - vertices[eye].mean(0)
    directions = np.array([[0, 0, 1], [1, 0, 1], [0, 1, 1], [-1, 0, 1], [0, -1, 1]]) * [
        np.tan(_IRIS_ANGLE),
        np.tan(_IRIS_ANGLE),
        1,
    ]
    return np.repeat((directions @ ball.T).argmax(1)[:, None] + eye.start, 3, 1)


def _average(where: np.ndarray | slice, count: int) -> np.ndarray:
    weights = np.zeros(count)
    weights[where] = 1
    return weights / weights.sum()


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else torch.long)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path, help="from `pip download --no-deps anny==0.6.2`")
    wheel = parser.parse_args().wheel
    if hashlib.sha256(wheel.read_bytes()).hexdigest() != WHEEL_SHA256:
        parser.error(f"{wheel} is not the wheel of anny 0.6.2")
    save_template(build(MakeHuman(wheel)), BUILTIN)


if __name__ == "__main__":
    main()
