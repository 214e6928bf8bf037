"""NICP Fit and Unique3D's reconstruction on heads whose true shape is known.

    python -m avatartex.benchmarks.mesh_fit HEAD... [--variants NAME...] [--sheets FOLDER]
    python -m avatartex.benchmarks.mesh_fit HEAD --growth

Each head is stood upright at life size, spoilt in several ways and fitted. The error is the mean distance
between the fit and the unspoilt head, over the face as seen from the front, each way round.
"""

import argparse
import threading
import time
from dataclasses import replace
from pathlib import Path

import psutil
import torch
from torch import Tensor

from ..core.errors import AvatarTexError
from ..core.face import numbering
from ..core.face.models import FaceModels, load_face_models
from ..core.formats.images import save_image
from ..core.formats.meshes import load_mesh
from ..core.formats.template import builtin_template
from ..core.geometry.locate import head_centre
from ..core.geometry.mesh_fit import fit_located, fit_mesh
from ..core.geometry.mesh_search import locate_in_renders
from ..core.geometry.surface import Surface, checked
from ..core.models import default_folder
from ..core.render.camera import Camera
from ..core.render.surface import Drawing
from .mesh_variants import VARIANTS, distances, subdivided


def upright(surface: Surface, models: FaceModels) -> Surface:
    return locate_in_renders(surface, builtin_template(), models).surface


def face_error(mesh: Surface, truth: Surface, fitted: Tensor) -> float:
    """Millimetres between `mesh` and `truth`, where the template at `fitted` [V,3] has the skin of its face.

    The eyes' openings are left out: meshes have eyeballs, empty sockets or painted planes there.
    """
    template = builtin_template()
    camera = Camera.orbit(head_centre(template), 0.14, (96, 96), perspective=False)
    on_face = template.regions["face"][:, None].expand(-1, 3)
    face = Drawing(Surface(fitted, template.triangles, on_face), camera)
    chosen = face.fragments.covered & (face.colours[..., 0] > 0.5)
    for ring in numbering.EYE.values():
        low, high = template.landmarks[ring].on(fitted)[:, :2].aminmax(dim=0)
        chosen &= ((face.positions[..., :2] < low) | (face.positions[..., :2] > high)).any(-1)
    errors = []
    for seen, other in ((mesh, truth), (truth, mesh)):
        drawing = Drawing(seen, camera)
        errors.append(distances(drawing.positions[chosen & drawing.fragments.covered], other).mean())
    return float(max(errors))


def measure(truth: Surface, variant: str, models: FaceModels) -> tuple[dict[str, float], Tensor]:
    """The figures, and a row of pictures of the mesh and the fit."""
    template, started = builtin_template(), time.process_time()
    mesh, move = VARIANTS[variant](truth)
    making, started = time.process_time() - started, time.process_time()
    located = locate_in_renders(checked(mesh), template, models)
    head, wrapped, _ = fit_located(located, template, True)
    figures = {"seconds": time.process_time() - started, "folded_faces": head.report["folded_faces"]}

    back = move.then(located.placement).inverse()
    fitted = back(wrapped)
    given = replace(mesh, vertices=move.inverse()(mesh.vertices))
    figures["face_mm"] = face_error(Surface(fitted, template.triangles), truth, fitted)
    if variant == "sculpted":
        figures |= {"mesh_mm": face_error(given, truth, fitted), "mesh_seconds": making}
    neutral = Surface(back(head.vertices), template.triangles)
    cameras = [
        Camera.orbit(head_centre(template), extent, (320, 320), yaw, perspective=False)
        for yaw, extent in ((0, 0.12), (65, 0.16))
    ]
    return figures, torch.cat([Drawing(s, c).picture(clay=True) for s in (given, neutral) for c in cameras])


def growth(truth: Surface, models: FaceModels) -> None:
    """The time and the extra memory of the whole fit, as the same head gets more faces."""
    process = psutil.Process()
    fit_mesh(truth, builtin_template(), models, own_colours=False)
    for faces in (125_000, 500_000, 2_000_000):
        mesh, done = subdivided(truth, faces), threading.Event()
        sizes = [process.memory_info().rss]

        def watch(done: threading.Event = done, sizes: list[int] = sizes) -> None:
            while not done.wait(0.005):
                sizes.append(process.memory_info().rss)

        threading.Thread(target=watch, daemon=True).start()
        started = time.process_time()
        error = fit_mesh(mesh, builtin_template(), models)[0].report["face_error_mm"]
        done.set()
        seconds, megabytes = time.process_time() - started, (max(sizes) - sizes[0]) / 2**20
        print(f"{len(mesh.triangles):>10,} faces {seconds:5.1f} s {megabytes:5.0f} MB {error} mm", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("heads", nargs="+", type=Path)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--sheets", type=Path, help="a folder for pictures of the meshes and the fits")
    parser.add_argument("--growth", action="store_true", help="measure time and memory against size")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    models = load_face_models(default_folder())
    for path in arguments.heads:
        truth, name, columns = upright(load_mesh(path), models), f"{path.parent.name}-{path.stem}", []
        if arguments.growth:
            growth(truth, models)
            continue
        for variant in arguments.variants:
            try:
                figures, pictures = measure(truth, variant, models)
            except AvatarTexError as error:
                print(f"{name:22}{variant:13}refused: {error}")
                continue
            print(f"{name:22}{variant:13}", *(f"{k} {v:.3g} " for k, v in figures.items()), flush=True)
            columns.append(pictures)
        if arguments.sheets and columns:
            save_image(torch.cat(columns, 1), arguments.sheets / f"{name}.png")


if __name__ == "__main__":
    main()
