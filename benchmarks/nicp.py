"""Our non-rigid ICP beside trimesh's tuned `nricp_amberg`, given the same landmarks.

    python -m avatartex.benchmarks.nicp [--pair A.obj B.obj --keypoints HIFI3D.txt]

Both heads have one topology, so the true place of each vertex is known. The solvers see the target only
as a surface. In the hard case the heads differ four times as much, the target is re-meshed and the
landmarks are noisy. Times are CPU seconds on one thread.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import trimesh
from torch import Tensor

from ..core.face import numbering
from ..core.formats.polygons import load_polygons
from ..core.formats.template import builtin_template
from ..core.geometry.mesh import face_normals
from ..core.geometry.nearest import Finder
from ..core.geometry.nicp import Cloud, Marks, nicp
from ..core.geometry.remesh import split_edges
from ..core.geometry.stiffness import Stiffness, stiffness_of
from ..core.geometry.surface import Surface, compact
from ..core.geometry.template import Anchors
from .measure import timed

# Stiffness, landmark weight, normal weight and iterations, for a head about three units high.
_TUNED = [[0.01, 10, 0.5, 3], [0.003, 5, 0.5, 3], [0.001, 2.5, 0.5, 3], [0.0003, 1, 0, 3]]
_NOISE = 0.0005


@dataclass(frozen=True)
class Problem:
    source: Surface  # in metres
    target: Surface
    truth: Tensor  # [V,3]
    faces: Tensor  # [L] the triangle of each landmark
    weights: Tensor  # [L,3]
    places: Tensor  # [L,3] on the target

    @property
    def anchors(self) -> Anchors:
        return Anchors(self.source.triangles[self.faces], self.weights)


def builtin_pair() -> tuple[Surface, Tensor, Tensor, Tensor]:
    """The built-in head, another identity's vertices, and 68 landmarks as triangles and weights."""
    template = builtin_template()
    used, triangles = compact(
        template.triangles[template.faces_of("skin", "sockets", "mouth")], len(template.vertices)
    )
    code = torch.randn(len(template.identity), generator=torch.Generator().manual_seed(0)) * 0.5
    other = template.vertices + torch.tensordot(code, template.identity, 1)
    outlines = [
        numbering.OVAL[9:28],
        *numbering.BROW.values(),
        *numbering.EYE.values(),
        numbering.LIPS,
        numbering.MOUTH,
    ]
    numbers = [
        *(n for outline in outlines for n in outline[::2]),
        *numbering.NOSE_BRIDGE,
        *numbering.NOSE_BASE,
    ][:68]
    finder, marks = Finder(template.vertices[used], triangles), template.landmarks[numbers]
    normals = torch.zeros_like(other).index_put((used,), finder.normals)
    found = finder.find(marks.on(template.vertices), marks.on(normals))
    return Surface(template.vertices[used], triangles), other[used], *found


def hifi_pair(first: Path, second: Path, keypoints: Path) -> tuple[Surface, Tensor, Tensor, Tensor]:
    """The same from two HiFi3D++ heads in decimetres, and that template's list of keypoints."""
    source, other = load_polygons(first), load_polygons(second)
    rows = torch.tensor(json.loads(keypoints.read_text()))[:68]
    weights = torch.cat([rows[:, 1:], 1 - rows[:, 1:].sum(1, keepdim=True)], 1).float()
    return (
        Surface(source.vertices / 10, source.triangles(source.piece >= 0)),
        other.vertices / 10,
        rows[:, 0].long(),
        weights,
    )


def problem(source: Surface, other: Tensor, faces: Tensor, weights: Tensor, hard: bool = False) -> Problem:
    truth = source.vertices.lerp(other, 4 if hard else 1)
    places, target = Anchors(source.triangles[faces], weights).on(truth), Surface(truth, source.triangles)
    if hard:
        places = places + torch.randn(places.shape, generator=torch.Generator().manual_seed(0)) * _NOISE
        target = Surface(*split_edges(truth, source.triangles, 0.004))
    return Problem(source, target, truth, faces, weights, places)


def amberg(case: Problem) -> Tensor:
    source, target = (
        trimesh.Trimesh(mesh.vertices * 10, mesh.triangles, process=False)
        for mesh in (case.source, case.target)
    )
    marks = case.faces.numpy(), case.weights.double().numpy()
    fitted = trimesh.registration.nricp_amberg(
        source, target, marks, case.places.double().numpy() * 10, _TUNED
    )
    return torch.from_numpy(np.array(fitted)).float() / 10


def set_up(case: Problem) -> Stiffness:
    return stiffness_of(case.source.vertices, case.source.triangles, case.anchors.on(case.source.vertices))


def ours(case: Problem, stiffness: Stiffness) -> Tensor:
    """Includes sampling the target and building its tree."""
    normals = torch.nn.functional.normalize(
        face_normals(case.target.vertices, case.target.triangles), eps=1e-20
    )
    cloud = Cloud(case.target.vertices[case.target.triangles].mean(1).numpy(), normals.numpy(), 0.004)
    marks = Marks(case.anchors, case.places, torch.full_like(case.places, _NOISE))
    every = torch.ones(len(case.truth))
    return nicp(stiffness, case.source.vertices, cloud, marks, every, 0 * every)


def scores(case: Problem, fitted: Tensor) -> dict[str, float]:
    finder = Finder(case.target.vertices, case.target.triangles, turn=0)
    now, true = (face_normals(vertices, case.source.triangles) for vertices in (fitted, case.truth))
    return {
        "surface_mm": float((finder.anchors(fitted, fitted).on(finder.vertices) - fitted).norm(dim=1).mean())
        * 1000,
        "correspondence_mm": float((fitted - case.truth).norm(dim=1).mean()) * 1000,
        "turned_faces": int(((now * true).sum(1) < 0).sum()),
    }


def compare(case: Problem) -> dict[str, dict[str, float]]:
    stiffness, setting_up = timed(lambda: set_up(case), 3)
    fitted, solving = timed(lambda: ours(case, stiffness), 5)
    theirs, peer = timed(lambda: amberg(case))
    return {
        "ours": {"seconds": solving, "set_up_seconds": setting_up, **scores(case, fitted)},
        "nricp_amberg": {"seconds": peer, **scores(case, theirs)},
        "times_faster": {"solve": peer / solving, "with_set_up": peer / (solving + setting_up)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--pair", nargs=2, type=Path, metavar="OBJ", help="two HiFi3D++ heads (default: built-in ones)"
    )
    parser.add_argument("--keypoints", type=Path, help="HIFI3D.txt, for --pair")
    arguments = parser.parse_args()
    if bool(arguments.pair) != bool(arguments.keypoints):
        parser.error("--pair and --keypoints go together")
    torch.set_num_threads(1)
    pair = (
        hifi_pair(arguments.pair[0], arguments.pair[1], arguments.keypoints)
        if arguments.pair
        else builtin_pair()
    )
    print(f"{len(pair[1]):,} vertices")
    for name in ("usual", "hard"):
        for who, figures in compare(problem(*pair, hard=name == "hard")).items():
            print(f"{name:6}{who:14}", *(f"{key} {value:.4g} " for key, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
