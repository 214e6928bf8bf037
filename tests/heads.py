"""Reading results back with other libraries than wrote them."""

import io

import numpy as np
import trimesh
from PIL import Image

from avatartex.core.headless.client import output_files


def saved_files(server, outputs):
    return {f.filename: server.download(f) for f in output_files(outputs) if f.type == "output"}


def skin_of(glb):
    """The textured mesh with the most faces."""
    scene = trimesh.load(io.BytesIO(glb), "glb", process=False)
    return max(scene.geometry.values(), key=lambda mesh: len(mesh.faces))


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), float)


def check_portrait_head(glb, size):
    """A life-size head with the colours of samples/avatartex_portrait.jpg: tan skin and dark hair."""
    skin = skin_of(glb)
    assert 0.13 < skin.extents[0] < 0.3 and 0.2 < skin.extents[1] < 0.4
    texture = skin.visual.material.baseColorTexture
    assert texture.size == (size, size)
    colours = trimesh.visual.uv_to_color(skin.visual.uv, texture.convert("RGB"))[:, :3]
    red, green, blue = colours[np.argsort(skin.vertices[:, 2])[-300:]].mean(0)  # the nose
    assert red > 130 and red > green > blue > 50
    assert colours[np.argsort(skin.vertices[:, 1])[-100:]].mean() < 100  # the crown
