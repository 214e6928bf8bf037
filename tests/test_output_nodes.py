"""Save Head and Render Head, in a real ComfyUI."""

import io

import numpy as np
import pytest
import trimesh

from avatartex import AvatarTexError
from avatartex.core.headless.client import output_files
from avatartex.core.headless.workflow import load_workflow, nodes_of, upstream
from avatartex.tests.heads import pixels

RENDER = {
    "size": 96,
    "camera": "orbit",
    "yaw": 0,
    "pitch": 0,
    "frames": 1,
    "turn": 360,
    "weights": "",
    "light": 0.5,
    "light_yaw": -30,
    "light_pitch": 25,
    "background": "#0000ff",
}


def quick(**save):
    workflow = load_workflow("quick")
    nodes_of(workflow, "AvatarTexUVProject")[0]["size"] = 128
    nodes_of(workflow, "AvatarTexSaveHead")[0].update(save)
    (key,) = (key for key, node in workflow.items() if node["class_type"] == "AvatarTexSaveHead")
    return upstream(workflow, key), key


def rendered(comfy, **settings):
    workflow, key = quick()
    shared = {
        name: value
        for name, value in workflow[key]["inputs"].items()
        if name not in ("filename_prefix", "formats")
    }
    workflow[key] = {"class_type": "AvatarTexRenderHead", "inputs": shared | RENDER | settings}
    workflow["look"] = {"class_type": "PreviewImage", "inputs": {"images": [key, 0]}}
    return np.stack(
        [pixels(comfy.download(file)) for file in output_files({"look": comfy.run(workflow)["look"]})]
    ).astype(float)


def test_each_run_gets_a_new_folder_and_lists_every_file(comfy):
    folders = []
    for mesh in ("full", "light"):
        workflow, key = quick(filename_prefix="both/t\u00eate 1", formats="glb,obj", mesh=mesh)
        files = list(output_files({key: comfy.run(workflow)[key]}))
        (folder,) = {file.subfolder for file in files}
        assert {file.filename for file in files} == {path.name for path in (comfy.output / folder).iterdir()}
        assert {"head.glb", "head.obj", "head.mtl", "texture.png", "preview.png"} < {
            f.filename for f in files
        }
        folders.append(folder)
    assert folders == ["both/t\u00eate 1_00001_", "both/t\u00eate 1_00002_"]


def test_the_mesh_output_goes_through_the_stock_saver(comfy):
    workflow, key = quick(formats="obj")
    workflow["stock"] = {"class_type": "SaveGLB", "inputs": {"mesh": [key, 0], "filename_prefix": "stock"}}
    (file,) = output_files({"stock": comfy.run(workflow)["stock"]})
    mesh = trimesh.load_mesh(io.BytesIO(comfy.download(file)), "glb", process=False)
    assert 0.24 < mesh.extents[1] < 0.4
    red, _, blue, _ = trimesh.visual.uv_to_color(mesh.visual.uv, mesh.visual.material.baseColorTexture)[
        mesh.vertices[:, 2].argmax()
    ]
    assert red > blue  # the tip of the nose


def test_a_prefix_cannot_leave_the_output_folder(comfy):
    with pytest.raises(AvatarTexError, match="outside"):
        comfy.run(quick(filename_prefix="../escaped")[0])
    assert not list(comfy.output.parent.glob("escaped*"))


def test_a_turntable_and_an_animation_are_batches(comfy):
    front, left, back, right = rendered(comfy, frames=4)
    assert front.shape == (96, 96, 3)
    assert front[0, 0, 2] > 0 == front[0, 0, 0]
    assert abs(front - back).mean() > 0.02 * front.max()
    outlines = [side[..., 0] > 0 for side in (left, right[:, ::-1])]
    assert (outlines[0] != outlines[1]).mean() < 0.03
    shut, opened, shut_again = rendered(comfy, frames=3, turn=0, weights="-> jawOpen ->")
    assert np.array_equal(shut, shut_again)
    assert np.array_equal(shut, front)
    assert not np.array_equal(shut, opened)


def test_the_portrait_camera_has_the_pictures_shape(comfy, portrait):
    (ours,) = rendered(comfy, camera="portrait", expression="keep", light=0, size=128)
    theirs = pixels(portrait.read_bytes())
    assert ours.shape[0] / ours.shape[1] == pytest.approx(theirs.shape[0] / theirs.shape[1], abs=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": "jawOpn"}, "Try jawOpen"),
        ({"background": "skyish"}, "not a colour"),
        ({"size": 4096, "frames": 999}, "memory"),
    ],
)
def test_bad_settings_say_what_to_change(comfy, settings, message):
    with pytest.raises(AvatarTexError, match=message):
        rendered(comfy, **settings)
