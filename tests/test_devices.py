"""No step assumes the CPU or float64, on a stand-in for a GPU."""

import pytest
import torch
from PIL import Image

import avatartex
from avatartex.core.devices import moved
from avatartex.core.formats.images import load_image
from avatartex.core.formats.inpainter import save_inpainter
from avatartex.core.formats.stylegan import save_stylegan
from avatartex.core.formats.template import builtin_template
from avatartex.core.headless.workflow import load_workflow, nodes_of
from avatartex.tests.stand_in_device import DEVICE, stand_in_device
from avatartex.tests.tiny_networks import tiny_inpainter, tiny_stylegan, write_tiny_vgg


@pytest.fixture
def device():
    with stand_in_device() as rules:
        yield rules


@pytest.mark.parametrize(
    ("mistake", "fault"),
    [
        (lambda there: there + torch.ones(3), "mixes devices"),
        (lambda there: torch.ones(3)[there > 0], "mixes devices"),
        (lambda there: there[1:].numpy(), "NumPy"),
        (lambda there: there.double(), "float64"),
        (lambda there: there.mode(), "no MPS kernel"),
    ],
)
def test_the_stand_in_sees_mistakes(device, mistake, fault):
    there = torch.ones(3, device=DEVICE) * torch.ones(3).to(DEVICE)
    assert there.device == DEVICE and there.cpu().numpy().sum() == 3 and not device.faults
    mistake(there)
    assert [fault in found for found in device.faults] == [True]


def test_a_template_keeps_its_identity_there_and_back(device):
    there = moved(builtin_template(), DEVICE)
    assert there.vertices.device == DEVICE
    assert moved(builtin_template(), DEVICE) is there and moved(there, "cpu") is builtin_template()


def test_the_pipeline(device, models, portrait, tmp_path):
    def run(picture, **options):
        result = avatartex.reconstruct(picture, size=64, models=models, device=DEVICE, **options)
        assert result.texture.device == DEVICE
        return result

    Image.new("L", (8, 8)).save(tmp_path / "mask.png")
    view = portrait.with_stem("avatartex_view_left")
    run(portrait, views=[view], exclude=tmp_path / "mask.png", formats="glb,obj").save(tmp_path)
    run(portrait.with_stem("avatartex_cartoon"), expression="keep", mesh_detail="light")
    save_stylegan(tiny_stylegan(), tmp_path / "stylegan.safetensors")
    save_inpainter(tiny_inpainter(), tmp_path / "inpainter.safetensors")
    write_tiny_vgg(tmp_path / "vgg.safetensors")
    networks = {name: tmp_path / f"{name}.safetensors" for name in ("stylegan", "inpainter", "vgg")}
    run(portrait, mesh=tmp_path / "head.glb", **networks)
    assert "convolution" in device.operators and device.faults == set()


def test_the_quick_nodes_work_there_and_hand_back_to_the_host(
    comfy_modules, models, portrait, tmp_path, monkeypatch
):
    import folder_paths
    from comfy import model_management

    from avatartex.nodes import face, inpaint, output, texture
    from avatartex.nodes.portrait import FitPortrait

    monkeypatch.setitem(folder_paths.folder_names_and_paths, "avatartex", ([str(models)], set()))
    for folder in ("output_directory", "temp_directory"):
        monkeypatch.setattr(folder_paths, folder, str(tmp_path))
    monkeypatch.setattr(model_management, "get_torch_device", lambda: DEVICE)
    monkeypatch.setattr(model_management, "intermediate_device", lambda: torch.device("cpu"))
    settings = nodes_of(load_workflow("quick"), "AvatarTexSaveHead")[0]
    lamp = {"light": 0.5, "light_yaw": 0, "light_pitch": 0, "background": "black"}
    orbit = {"size": 64, "camera": "orbit", "yaw": 0, "pitch": 0, "frames": 2, "turn": 90}
    with torch.inference_mode(), stand_in_device() as device:
        own = torch.ones(1, 9, 9)
        faces, *masks = face.FindFace.execute(load_image(portrait)[None], 0, person=own).result
        (head,) = FitPortrait.execute(faces).result
        seen, confidence = texture.UVProject.execute(head, 64, 1 - own).result
        (seen,) = texture.Delight.execute(head, seen, confidence, 1).result
        (whole,) = inpaint.TexHubInpaint.execute(head, seen, confidence, 0).result
        (fused,) = texture.PoissonFuse.execute(seen, confidence, whole, 1, head).result
        mesh, _ = output.SaveHead.execute(**settings | {"head": head, "texture": fused}).result
        frames, _ = output.RenderHead.execute(head, fused, weights="-> jawOpen", **orbit, **lamp).result
        handed = [*masks, head.vertices, seen, confidence, whole, fused, mesh.vertices, frames]
        assert {tensor.device.type for tensor in handed} == {"cpu"}
    assert "index_select" in device.operators and device.faults == set()
