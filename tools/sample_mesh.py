"""Remakes the sample mesh of `from_mesh`, and that workflow's thumbnail.

It is the cartoon sample's head after Unique3D's reconstruction, so it has nothing left of the template.
"""

import trimesh

from ..benchmarks.mesh_variants import sculpted
from ..core.asset.export import single_mesh
from ..core.formats.files import write_bytes
from ..core.formats.images import load_image, save_image
from ..core.geometry.sculpt import four_cameras
from ..core.geometry.surface import Surface
from ..core.pipeline.run import reconstruct
from ..core.render.surface import Drawing
from .comfy import MODELS
from .samples import SAMPLES, WORKFLOWS, thumbnail


def main() -> None:
    portrait, path = load_image(SAMPLES / "avatartex_cartoon.jpg"), SAMPLES / "avatartex_mesh.ply"
    points, triangles, uvs, texture = single_mesh(reconstruct(portrait, models=MODELS).asset)
    mesh = sculpted(Surface(points, triangles, None, uvs, texture), finest=0.018)[0]
    assert mesh.colours is not None
    colours = (mesh.colours * 255).round().byte().numpy()
    exported = trimesh.Trimesh(mesh.vertices, mesh.triangles, vertex_colors=colours, process=False)
    write_bytes(path, trimesh.exchange.ply.export_ply(exported))
    clay = Drawing(mesh, four_cameras(512)[0]).picture(clay=True)
    asset = reconstruct(portrait, mesh=path, models=MODELS).asset
    save_image(thumbnail([portrait, clay], asset), WORKFLOWS / "from_mesh.jpg")


if __name__ == "__main__":
    main()
