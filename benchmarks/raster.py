"""Our rasteriser beside Embree, on the built-in head. Each finds the face and its weights at every pixel."""

import json

import numpy as np
import torch
from embreex import mesh_construction, rtcore_scene
from torch import Tensor

from ..core.formats.template import builtin_template
from ..core.pixels import pixel_centres
from ..core.render.camera import Camera
from ..core.render.raster import rasterize
from .measure import timed

SIZE = (1024, 1024)


def compare(corners: Tensor) -> dict[str, float]:
    """`corners` [F,3,3] are in pixels, with a depth above 0. Embree's time includes building its tree."""
    origins = torch.nn.functional.pad(pixel_centres(SIZE).flatten(0, 1), (0, 1)).numpy()
    directions = np.tile(np.array([0, 0, 1], np.float32), (len(origins), 1))

    def embree() -> np.ndarray:
        scene = rtcore_scene.EmbreeScene()
        mesh_construction.TriangleMesh(scene, corners.contiguous().numpy())
        return scene.run(origins, directions, output=True)["primID"]

    (fragments, ours), (faces, peer) = timed(lambda: rasterize(corners, SIZE), 5), timed(embree, 5)
    same = (fragments.face.flatten().numpy() == faces).mean()
    return {"ours, ms": ours * 1000, "Embree, ms": peer * 1000, "pixels that agree, %": same * 100}


if __name__ == "__main__":
    template = builtin_template()
    camera = Camera.orbit(template.vertices.mean(0), 0.18, SIZE, 20, perspective=False)
    uvs = template.triangle_uvs[template.faces_of("skin")] * SIZE[0]
    cases = {
        "camera": camera.project(template.vertices)[template.triangles],
        "UV": torch.nn.functional.pad(uvs, (0, 1), value=1),
    }
    print(json.dumps({name: compare(corners) for name, corners in cases.items()}))
