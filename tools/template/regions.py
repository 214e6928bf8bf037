"""Soft masks over the skin's vertices."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import cKDTree

from ...core.face import numbering

LAYOUT_SIZE = 1024


def inside(outline: np.ndarray, uvs: np.ndarray, vertices: np.ndarray, softness: float) -> np.ndarray:
    """1 within a UV `outline` [N,2] or its mirror image, falling to 0 over `softness` metres each way."""
    picture = Image.new("L", (LAYOUT_SIZE,) * 2)
    ImageDraw.Draw(picture).polygon((outline * LAYOUT_SIZE).ravel().tolist(), fill=1)
    mask = np.asarray(picture) | np.asarray(picture)[:, ::-1]
    within = ndimage.map_coordinates(mask, uvs.T[::-1] * LAYOUT_SIZE - 0.5, order=0, mode="nearest") > 0
    depth = ndimage.distance_transform_edt(mask) - ndimage.distance_transform_edt(1 - mask)
    pixels = ndimage.map_coordinates(depth, uvs.T[::-1] * LAYOUT_SIZE - 0.5, order=1, mode="nearest")
    # Pixels give a smooth edge; the neighbours' spacing turns them into metres.
    distance, nearest = cKDTree(uvs * LAYOUT_SIZE).query(uvs[within] * LAYOUT_SIZE, 2)
    metres_per_pixel = np.median(
        np.linalg.norm(vertices[within] - vertices[nearest[:, 1]], axis=1) / distance[:, 1]
    )
    return (0.5 + pixels * metres_per_pixel / (2 * softness)).clip(0, 1)


def skin_regions(
    vertices: np.ndarray, uvs: np.ndarray, landmarks: np.ndarray, scalp: np.ndarray, ears: np.ndarray
) -> dict[str, np.ndarray]:
    """Regions [V] of skin `vertices`, from their `uvs`, and those of `landmarks` and the `scalp`'s edge."""
    chin = vertices[cKDTree(uvs).query(landmarks[numbering.CHIN])[1]]
    ear = vertices[ears > 0.5].mean(0)
    # The neck starts below a plane from under the chin to the base of the skull.
    slope = (ear[1] - 0.04 - chin[1]) / (ear[2] - 0.02 - chin[2])
    below = chin[1] + slope * (vertices[:, 2] - chin[2]).clip(ear[2] - 0.04 - chin[2]) - vertices[:, 1]
    return {
        "skin": np.ones(len(vertices)),
        "scalp": inside(scalp, uvs, vertices, 0.012) * (1 - ears),
        "ears": ears,
        "lips": inside(landmarks[numbering.LIPS], uvs, vertices, 0.001),
        "face": inside(landmarks[numbering.OVAL], uvs, vertices, 0.008) * (1 - ears),
        "neck": ((below - 0.01) / 0.05).clip(0, 1),
    }
