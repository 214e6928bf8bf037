"""The mesh and template nodes in a real ComfyUI, on a stand-in GPU, and on the command line."""

import io
import json
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image
from scipy.spatial import KDTree
from torch.nn.utils.rnn import pad_sequence

from avatartex.cli.main import main
from avatartex.core.devices import moved
from avatartex.core.errors import AvatarTexError
from avatartex.core.formats.meshes import load_mesh, read_mesh
from avatartex.core.formats.template import builtin_template, save_template
from avatartex.core.geometry.sculpt import four_cameras
from avatartex.core.geometry.surface import Surface
from avatartex.core.headless.workflow import upstream, with_input
from avatartex.core.models import PACK
from avatartex.core.networks.unique3d import generate
from avatartex.core.networks.unique3d.load import load_unique3d
from avatartex.core.pipeline import shape
from avatartex.core.render.camera import Camera
from avatartex.core.render.surface import Drawing
from avatartex.tests.heads import pixels, saved_files, skin_of
from avatartex.tests.stand_in_device import DEVICE, stand_in_device
from avatartex.tests.test_quick_nodes import node, shown, small
from avatartex.tests.test_unique3d import oval_face
from avatartex.tests.tiny_unique3d import write_tiny_unique3d
from avatartex.tools.comfy import link

MESH = PACK / "samples" / "avatartex_mesh.ply"
LOAD, FIT = "3", "4"  # in from_mesh


def mirrored_layout():
    template = builtin_template()
    return replace(
        template,
        name="mirrored",
        layout="mirrored",
        uvs=torch.tensor([1, 0]) + template.uvs * torch.tensor([-1, 1]),
    )


def test_from_mesh_makes_what_the_command_makes_and_can_be_cancelled(comfy, models, tmp_path):
    job = comfy.submit(workflow := small("from_mesh"))
    while not comfy.get("/queue")["queue_running"]:
        time.sleep(0.02)
    time.sleep(1)
    comfy.cancel(job)
    with pytest.raises(AvatarTexError, match="cancelled"):
        comfy.wait(job)
    outputs = comfy.run(workflow)
    files, (editor,) = saved_files(comfy, outputs), outputs[FIT]["avatartex_pins"]
    assert editor["found"] and editor["points"]["chin"][1] > editor["points"]["nose_tip"][1]
    skin, mesh = skin_of(files["head.glb"]), trimesh.load(MESH)
    assert skin.extents[0] / skin.extents[2] == pytest.approx(mesh.extents[0] / mesh.extents[2], rel=0.1)
    red, green, blue = pixels(files["texture.png"])[10:20, 50:78].mean((0, 1))
    assert blue > red > green  # her violet hair

    options = ["--mesh", MESH, "--size", 128, "-o", tmp_path, "--models", models, "--device", "cpu"]
    assert main(["reconstruct", *map(str, [MESH.with_name("avatartex_cartoon.jpg"), *options])]) == 0
    folder = tmp_path / "avatartex_cartoon"
    assert json.loads((folder / "report.json").read_text())["fit"]["face_error_mm"] < 0.5
    assert KDTree(skin_of((folder / "head.glb").read_bytes()).vertices).query(skin.vertices)[0].mean() < 1e-3


def test_load_mesh_agrees_with_the_host_on_colours_and_stays_in_its_folder(comfy):
    ball = trimesh.creation.icosphere(2)
    ball.visual.vertex_colors = [200, 100, 50, 255]
    ball.visual.vertex_colors[0] = [0, 0, 0, 255]
    (comfy.input / "3d").mkdir(exist_ok=True)
    (comfy.input / "3d" / "ein Käfer.PLY").write_bytes(ball.export(file_type="ply"))
    workflow = {
        "1": node("AvatarTexLoadMesh", file="3d/ein Käfer.PLY"),
        "2": node("SaveGLB", mesh=["1", 0], filename_prefix="ball"),
    }
    (saved,) = saved_files(comfy, comfy.run(workflow)).values()
    back = read_mesh(saved, "ball.glb")  # as the host wrote it
    assert len(back.triangles) == 320 and np.allclose(back.colours[1] * 255, [200, 100, 50], atol=3)
    for name, message in (("../server.log", "leads outside"), ("gone.obj", "gone.obj cannot be read")):
        with pytest.raises(AvatarTexError, match=message):
            comfy.run(with_input(workflow, ("1", "file"), name))


def test_a_texture_moves_to_a_loaded_template(comfy):
    save_template(mirrored_layout(), comfy.models / "avatartex" / "templates" / "mirrored.npz")
    workflow = {
        "1": node("LoadImage", image="avatartex_portrait.jpg"),
        "2": node("AvatarTexLoadTemplate", file="templates/mirrored.npz", add_parts=True),
        "3": node("AvatarTexTransferTexture", texture=["1", 0], size=128, target=["2", 0]),
        "4": node("AvatarTexTransferTexture", texture=["1", 0], size=128),
    }
    comfy.get("/object_info/AvatarTexLoadTemplate")
    (moved,), (kept,) = (shown(comfy, workflow, [key, 0]) for key in "34")
    face = np.s_[30:90, 35:93]
    assert np.abs(moved[:, ::-1] - kept)[face].mean() < np.abs(moved - kept)[face].mean() / 3


def test_unique3d_mesh_runs_and_takes_its_views_back(comfy):
    if not (folder := comfy.models / "avatartex" / "unique3d").exists():
        write_tiny_unique3d(folder)
    settings = {
        "unique3d": ["u", 0],
        "face": ["2", 0],
        "seed": 0,
        "steps": 1,
        "guidance": 1.5,
        "edge_length": 0.08,
    }
    workflow = upstream(small("from_mesh"), "2") | {
        "u": node("AvatarTexLoadUnique3D", precision="fp32"),
        "first": node("AvatarTexUnique3DMesh", **settings),
        "edit": node("ImageInvert", image=["first", 1]),
        "second": node("AvatarTexUnique3DMesh", **settings, views=["edit", 0]),
        "save": node("SaveGLB", mesh=["second", 0], filename_prefix="unique3d"),
    }
    (saved,) = saved_files(comfy, comfy.run(workflow)).values()
    assert read_mesh(saved, "unique3d.glb").coloured
    first, second = (np.stack(shown(comfy, workflow, [key, 1])) for key in ("first", "second"))
    assert len(first) == 4 and (first[0] == second[0]).all() and np.abs(first + second - 255)[1:].max() <= 2


def test_the_command_runs_unique3d_and_names_a_missing_model(models, tmp_path, capsys, monkeypatch):
    for model in models.iterdir():
        if model.name != "unique3d":
            link(tmp_path / "models" / model.name, model)
    Image.new("RGB", (64, 64)).save(picture := tmp_path / "elf.png")
    command = [
        "reconstruct",
        str(picture),
        "--unique3d",
        "-o",
        str(tmp_path),
        "--models",
        str(tmp_path / "models"),
    ]
    assert main(command) != 0 and "MrForExample/Unique3D" in capsys.readouterr().err

    # The networks are loaded, but true pictures of the sample mesh stand in for what they would draw.
    write_tiny_unique3d(tmp_path / "models" / "unique3d")
    mesh = load_mesh(MESH)
    mesh = replace(mesh, vertices=mesh.vertices / mesh.vertices.abs().max())
    sides = [Drawing(mesh, camera) for camera in four_cameras(256)]
    views = torch.stack([side.colours for side in sides])
    maps = torch.stack(
        [
            (side.normals @ side.camera.rotation.T + 1) / 2 * side.fragments.covered[..., None]
            for side in sides
        ]
    )
    monkeypatch.setattr(
        generate, "_diffuse", lambda _, pictures, *rest: views if len(pictures) == 1 else maps
    )
    monkeypatch.setattr(shape, "Settings", lambda seed: generate.Settings(seed, edge_length=0.03))
    front = Drawing(
        mesh, Camera.orbit(torch.tensor([0.2, 0, 0]), 1.2, (400, 500), distance=3, perspective=False)
    )
    cut_out = torch.cat([front.picture(), front.fragments.covered[..., None]], -1)
    Image.fromarray((cut_out * 255).byte().numpy()).save(picture)
    assert main([*command, "--size", "256"]) == 0
    report = json.loads((tmp_path / "elf" / "report.json").read_text())
    assert "Unique3D Mesh" in report["stages"] and report["fit"]["face_error_mm"] < 0.5
    skin = skin_of((tmp_path / "elf" / "head.glb").read_bytes())
    assert skin.extents[0] / skin.extents[2] == pytest.approx(
        np.divide(*np.ptp(mesh.vertices.numpy(), axis=0)[::2]), rel=0.1
    )


def test_a_padded_batch_gives_a_head_each_and_nothing_assumes_the_cpu(
    comfy_modules, models, tmp_path, monkeypatch
):
    import folder_paths
    from comfy import model_management
    from comfy_api.latest import Types

    from avatartex.nodes.mesh import LoadMesh, NicpFit, from_host
    from avatartex.nodes.template import TransferTexture

    monkeypatch.setitem(folder_paths.folder_names_and_paths, "avatartex", ([str(models)], set()))
    monkeypatch.setattr(folder_paths, "temp_directory", str(tmp_path))
    monkeypatch.setattr(model_management, "get_torch_device", lambda: DEVICE)
    monkeypatch.setattr(model_management, "intermediate_device", lambda: torch.device("cpu"))
    (loaded,) = LoadMesh.execute("none", Types.File3D(io.BytesIO(MESH.read_bytes()), "ply")).result
    assert from_host(loaded, 0).vertices.equal(load_mesh(MESH).vertices)

    template = builtin_template()
    meshes = [Surface(template.vertices, template.triangles), from_host(loaded, 0)]
    vertices, triangles = [each.vertices for each in meshes], [each.triangles for each in meshes]
    batch = Types.MESH(
        pad_sequence(vertices, True),
        pad_sequence(triangles, True),
        vertex_colors=pad_sequence([torch.full_like(vertices[0], 0.5), loaded.vertex_colors[0]], True),
        vertex_counts=torch.tensor([len(each) for each in vertices]),
        face_counts=torch.tensor([len(each) for each in triangles]),
    )
    unique3d, other = load_unique3d(write_tiny_unique3d(tmp_path)), mirrored_layout()
    with torch.inference_mode(), stand_in_device() as device:
        heads, pictures, reports = NicpFit.execute(batch, "auto", False, True).result
        textures, _ = TransferTexture.execute(torch.rand(2, 64, 64, 3), 64, target=other).result
        settings = generate.Settings(steps=1, edge_length=0.08)
        made = generate.generate(moved(oval_face(), DEVICE), unique3d, generate.moving_to(DEVICE), settings)
        assert made.normals.device == DEVICE and textures.device.type == "cpu" and len(textures) == 2
    assert device.faults == set() and len(pictures) == 2 and "face_error_mm" in reports[1]
    human, elf = (head.vertices[:, 0].max() for head in heads)
    assert abs(human - template.vertices[:, 0].max()) < 0.01 < elf - human
