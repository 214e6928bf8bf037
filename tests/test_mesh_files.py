import json
import random
import struct

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from avatartex.core.errors import AvatarTexError
from avatartex.core.formats.meshes import load_mesh, read_mesh
from avatartex.core.formats.polygons import load_polygons
from avatartex.core.geometry.mesh import face_normals
from avatartex.core.render.camera import Camera
from avatartex.core.render.surface import Drawing

CORNERS = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"
UVS = "vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
SQUARE = CORNERS + UVS + "f 1/1 2/2 3/3 4/4\n"
RED, BLUE = [1, 0, 0], [0, 0, 1]


def red_over_blue(alpha=255):
    return Image.fromarray(np.array([[[255, 0, 0, 255]] * 8] * 4 + [[[0, 0, 255, alpha]] * 8] * 4, np.uint8))


def colour_at(surface, x, y):
    drawing = Drawing(surface, Camera.orbit(torch.tensor([x, y, 0.0]), 0.01, (1, 1), perspective=False))
    return drawing.colours[0, 0].tolist() if drawing.fragments.covered.all() else None


def textured_square(**material):
    points = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0.0]])
    visual = trimesh.visual.TextureVisuals(points[:, :2], trimesh.visual.material.PBRMaterial(**material))
    return trimesh.Trimesh(points, [[0, 1, 2], [0, 2, 3]], visual=visual, process=False)


@pytest.mark.parametrize(
    "data",
    [
        SQUARE.replace("\n", "\r\n").encode("utf-8-sig"),
        SQUARE.replace("\n", "\r").encode(),
        ("# größe\n" + SQUARE.replace(" ", " \t").replace("\n", " # note\n\n  ")).encode("cp1252"),
        (CORNERS + "f -4 -3 -2 -1\nv 9 9 9\n").encode(),
        (CORNERS + "vn 0 0 1\no a\nf 1//1 2//1 3//1\no b\nf 1 3 \\\n 4\nl 1 2").encode(),
        ("mtllib gone.mtl\nusemtl skin\n" + SQUARE.replace(" 0\nv ", " 0 1.0\nv ")).encode(),
    ],
)
def test_obj_as_people_save_it(data):
    clean, surface = read_mesh(SQUARE.encode(), "a.obj"), read_mesh(data, "A.OBJ")
    assert surface.vertices[surface.triangles].equal(clean.vertices[clean.triangles])
    assert not surface.coloured


def test_negative_indices_count_from_each_object():
    text = CORNERS + "f -4 -3 -2\n" + CORNERS.replace(" 0\n", " 5\n") + "v 0.5 2 5\nf -5 -4 -3 -1 -2\n"
    surface = read_mesh(text.encode(), "a.obj")
    assert surface.vertices[surface.triangles][..., 2].mean(1).tolist() == [0, 5, 5, 5]
    assert face_normals(surface.vertices, surface.triangles)[:, 2].sum() / 2 == 2


@pytest.mark.parametrize("written", ["peau é.png", "-s 1 1 1 peau é.png", "C:\\Users\\me\\peau é.png"])
def test_an_objs_texture_is_upright(tmp_path, written):
    red_over_blue().save(tmp_path / "peau é.png")
    (tmp_path / "my head.mtl").write_text(
        f"newmtl skin\nKd 0.8 0.8 0.8\nmap_Kd {written}\n", encoding="utf-8"
    )
    (tmp_path / "a.obj").write_text("mtllib my head.mtl\nusemtl skin\n" + SQUARE)
    surface = load_mesh(tmp_path / "a.obj")
    assert (colour_at(surface, 0.5, 0.8), colour_at(surface, 0.5, 0.2)) == (RED, BLUE)


def test_a_mesh_cannot_reach_files_outside_its_folder(tmp_path):
    red_over_blue().save(tmp_path / "private.png")
    (inner := tmp_path / "inner").mkdir()
    (inner / "a.obj").write_text("mtllib a.mtl\nusemtl skin\n" + SQUARE)
    for name in ("../private.png", tmp_path / "private.png"):
        (inner / "a.mtl").write_text(f"newmtl skin\nmap_Kd {name}\n")
        assert load_mesh(inner / "a.obj").texture is None


def test_a_gltf_scene_keeps_its_transforms_and_each_objects_colours():
    scene = trimesh.Scene(textured_square(baseColorTexture=red_over_blue()))
    mirrored = np.diag([-2.0, 1, 1, 1]) + np.eye(4, k=3) * 4
    scene.add_geometry(textured_square(baseColorFactor=[0, 55, 0, 255]), transform=mirrored)
    surface = read_mesh(scene.export(file_type="glb"), "a.glb")
    assert (colour_at(surface, 0.5, 0.8), colour_at(surface, 0.5, 0.2)) == (RED, BLUE)
    assert colour_at(surface, 2.2, 0.5) == pytest.approx([0, 0.5, 0], abs=0.01)  # glTF's colours are linear
    assert (face_normals(surface.vertices, surface.triangles)[:, 2] > 0).all()


def test_what_a_texture_cuts_out_is_gone():
    mesh = textured_square(baseColorTexture=red_over_blue(alpha=0), alphaMode="MASK")
    surface = read_mesh(mesh.export(file_type="glb"), "a.glb")
    assert (colour_at(surface, 0.5, 0.8), colour_at(surface, 0.5, 0.45)) == (RED, None)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("ply", {}), ("ply", {"encoding": "ascii"}), ("obj", {}), ("stl", {}), ("stl_ascii", {})],
)
def test_other_formats_give_the_same_ball(kind, options):
    ball = trimesh.creation.icosphere(1)
    ball.visual.vertex_colors = ((ball.vertices + 1) * 127).astype(np.uint8)
    data = ball.export(file_type=kind, **options)
    surface = read_mesh(data if isinstance(data, bytes) else data.encode(), f"a.{kind[:3]}")
    assert np.allclose(surface.vertices[surface.triangles], ball.triangles, atol=1e-6)
    if not kind.startswith("stl"):
        assert np.allclose(surface.colours, (surface.vertices + 1) / 2, atol=0.01)


def glb(document):
    text = json.dumps(document).encode()
    return struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text), len(text), b"JSON") + text


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.fbx", b"", "Export it as OBJ"),
        ("a.obj", b"", "no faces"),
        ("a.obj", CORNERS.encode(), "no faces"),
        ("a.obj", (CORNERS + "f 1 2 9").encode(), "missing vertices"),
        ("a.obj", SQUARE.replace("v 1 1", "v nan 1").encode(), "not numbers"),
        ("a.obj", b"v 1 1 1\nv 1 1 1\nv 1 1 1\nf 1 2 3", "collapsed"),
        ("a.glb", textured_square().export(file_type="glb")[:-40], "cut short"),
        ("a.stl", trimesh.creation.box().export(file_type="stl")[:-40], "a.stl"),
        ("a.ply", trimesh.creation.box().export(file_type="ply")[:-40], "cut short"),
        ("a.ply", b"ply\nformat ascii 1.0\nelement face 10000001\nend_header\n", "limit is 10,000,000"),
        ("a.glb", glb({"extensionsRequired": ["KHR_draco_mesh_compression"]}), "without compression"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_mesh_is_refused_with_its_cause(name, data, message):
    with pytest.raises(AvatarTexError, match=message):
        read_mesh(data, name)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "scan.stl").open("wb") as file:
        file.truncate(20 * 10**9)
    with pytest.raises(AvatarTexError, match=r"20\.0 GB"):
        load_mesh(tmp_path / "scan.stl")


def test_a_mangled_obj_is_read_or_refused(tmp_path):
    chance, refused = random.Random(0), 0
    for _ in range(400):
        data = bytearray(SQUARE.encode())
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.choice(b" /-09\n\0ef#\\")
        (tmp_path / "a.obj").write_bytes(data)
        for load in (load_mesh, load_polygons):
            try:
                assert load(tmp_path / "a.obj").vertices.isfinite().all()
            except AvatarTexError:
                refused += 1
    assert 100 < refused < 790


def test_a_template_keeps_order_quads_and_uvs(tmp_path):
    (tmp_path / "a.obj").write_text("v 5 5 5\n" + CORNERS + UVS + "f 2/1 3/2 4/3 5/4\nf 2/3 1/1 3/2\n")
    mesh = load_polygons(tmp_path / "a.obj")
    assert mesh.vertices[0].tolist() == [5, 5, 5]
    assert mesh.polygons.tolist() == [[1, 2, 3, 4], [1, 0, 2, -1]]
    assert mesh.uvs[0].tolist() == [[0, 1], [1, 1], [1, 0], [0, 0]]
    (tmp_path / "a.obj").write_text(CORNERS + "f 1 2 3")
    with pytest.raises(AvatarTexError, match="without UVs"):
        load_polygons(tmp_path / "a.obj")
