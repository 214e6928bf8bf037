"""The shipped template is a sound mesh, and lies in the HiFi3D++ layout."""

import json

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from avatartex.core.face import numbering
from avatartex.core.formats.template import builtin_template
from avatartex.core.geometry.mesh import vertex_normals
from avatartex.core.texture.atlas import atlas

TEXTURES = ("heads/hifi_teaser1/head.png", "heads/hifi_teaser2/head.png", "textures/ffhq01223_uv.png")


@pytest.fixture(scope="module")
def template():
    return builtin_template()


def test_it_is_a_life_size_head_whose_only_edge_is_the_neck(template):
    assert 12_000 <= len(template.vertices) <= 25_000
    faces = template.triangles[template.faces_of("skin", "sockets", "mouth")]
    mesh = trimesh.Trimesh(template.vertices, faces, process=False)
    (edge,) = mesh.outline().discrete
    chin, left, right = template.landmarks[[numbering.CHIN, 473, 468]].on(template.vertices)
    assert mesh.is_winding_consistent and edge[:, 1].max() < chin[1]
    assert 0.058 < left[0] - right[0] < 0.068  # adults' pupils are about 63 mm apart


def test_it_is_symmetric_and_has_the_arkit_expressions(template):
    mirrored = template.vertices[template.mirror] * torch.tensor([-1, 1, 1])
    assert (mirrored - template.vertices).abs().max() < 5e-4
    assert len(set(template.expression_names)) == 52
    assert {"eyeBlinkLeft", "jawOpen", "tongueOut"} <= set(template.expression_names)


def test_the_skins_uvs_neither_fold_nor_overlap(template):
    layout = atlas(template, 1024)
    areas = torch.linalg.det(layout.uvs[:, 1:] - layout.uvs[:, :1]) / 2
    assert areas.clamp(min=0).sum() < 1e-5 * -areas.sum()
    assert float(layout.covered.float().mean()) == pytest.approx(float(-areas.sum()), rel=0.002)


def rim_pixels(template, part):
    """Where the skin meets the pocket `part`, in a 1024 px texture."""
    layout = atlas(template, 1024)
    return layout.uvs[template.vertices_of(part)[layout.triangles]].numpy() * 1024


def test_lids_and_lips_meet_where_hifi3ds_keypoints_do(template, data):
    rows = [line.split() for line in (data / "heads/hifi_teaser1/head.obj").read_text().splitlines() if line]
    uvs = np.array([row[1:3] for row in rows if row[0] == "vt"], float) * [1024, -1024] + [0, 1024]
    faces = np.array([[int(c.split("/")[1]) - 1 for c in row[1:]] for row in rows if row[0] == "f"])
    keys = np.array(json.loads((data / "templates/hifi3d/HIFI3D.txt").read_text()))
    weights = np.c_[keys[:, 1:], 1 - keys[:, 1:].sum(1)]
    points = (uvs[faces[keys[:, 0].astype(int)]] * weights[..., None]).sum(1)

    lids, lips = rim_pixels(template, "sockets"), rim_pixels(template, "mouth")
    for rim, numbers in (
        (lids[lids[:, 0] < 512], [37, 38, 40, 41]),
        (lids[lids[:, 0] > 512], [43, 44, 46, 47]),
    ):
        assert np.linalg.norm((rim.min(0) + rim.max(0)) / 2 - points[numbers].mean(0)) < 4
    assert np.linalg.norm((lips.min(0) + lips.max(0)) / 2 - points[[62, 66]].mean(0)) < 4
    assert points[64, 0] < lips[:, 0].max() < points[54, 0]  # between the inner and the outer corner


@pytest.mark.parametrize("name", TEXTURES)
def test_painted_nostrils_lie_in_the_meshs_nostrils(template, data, name):
    layout = atlas(template, 1024)
    height = layout.bake(template.vertices)[..., 1]
    overhead = layout.bake(vertex_normals(template.vertices, template.triangles))[..., 1] < -0.7
    painted = np.asarray(Image.open(data / name).convert("L").resize((1024, 1024)), float)
    for window in (np.s_[484:516, 458:496], np.s_[484:516, 528:566]):
        roof = height.where(overhead, -1)[window].numpy()
        ours = np.argwhere(roof > roof.max() - 0.001).mean(0)
        theirs = np.argwhere(painted[window] < np.quantile(painted[window], 0.2)).mean(0)
        assert np.linalg.norm(ours - theirs) < 4
