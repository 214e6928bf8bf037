"""`avatartex queue`, on a real ComfyUI and on one that fails."""

import json
import shutil
import subprocess
import sys
import threading

import pytest
from PIL import Image

from avatartex import AvatarTexError
from avatartex.cli.main import main
from avatartex.core.headless import client
from avatartex.core.headless.client import OutputFile
from avatartex.core.headless.queue import local_names
from avatartex.core.headless.workflow import load_workflow
from avatartex.core.models import PACK
from avatartex.tests.fake_comfy import fake_comfy
from avatartex.tests.heads import check_portrait_head, pixels


def queue(*arguments):
    return main(["queue", *map(str, arguments)])


@pytest.fixture
def counting(tmp_path):
    """The arguments for items 0 to 5 of a workflow that only a fake server can run."""
    (tmp_path / "flow.json").write_text(json.dumps({"1": {"class_type": "Counter", "inputs": {"item": 0}}}))
    return [tmp_path / "flow.json", "--count", 6, "--input", "Counter.item", "-o", tmp_path / "out"]


def test_quick_over_images(comfy, portrait, tmp_path, capsys):
    exif = Image.Exif()
    exif.update({0x0112: 3, 0x010F: "SecretCamera"})
    Image.open(portrait).rotate(180).save(tmp_path / "me.jpg", exif=exif, quality=95)
    Image.new("RGB", (64, 64), "grey").save(tmp_path / "blank.png")
    changes = ["--set", "UV Project.size=128", "--set", "AvatarTexSaveHead.formats=glb,obj"]
    arguments = ["quick", tmp_path, *changes, "--server", comfy.url, "-o", tmp_path / "out"]
    assert queue(*arguments) == 1
    assert "blank.png: AvatarTexFindFace (node 2): No face" in capsys.readouterr().err
    check_portrait_head((tmp_path / "out" / "me" / "head.glb").read_bytes(), 128)
    assert (tmp_path / "out" / "me" / "head.mtl").exists() and not (tmp_path / "out" / "blank").exists()
    assert not any(b"SecretCamera" in path.read_bytes() for path in comfy.input.glob("avatartex/*"))

    (tmp_path / "blank.png").unlink()
    jobs = len(comfy.get("/history"))
    assert queue(*arguments) == 0
    assert len(comfy.get("/history")) == jobs
    assert queue(*arguments, "--set", "Delight.strength=7") == 1
    assert "bigger than max" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("loader", "cause"),
    [
        ({"class_type": "VAELoader", "inputs": {"vae_name": "absent.safetensors"}}, "absent.safetensors"),
        ({"class_type": "OtherPacksNode", "inputs": {}}, "OtherPacksNode"),
        ({"class_type": "AvatarTexLoadUnique3D", "inputs": {"precision": "auto"}}, "Missing: Unique3D"),
    ],
)
def test_what_the_server_lacks_stops_the_run_at_once(comfy, tmp_path, capsys, loader, cause):
    shutil.rmtree(comfy.models / "avatartex" / "unique3d", ignore_errors=True)  # other tests install it
    flow = {
        "1": loader,
        "2": {"class_type": "PreviewAny", "inputs": {"source": ["1", 0]}},
        "3": {"class_type": "PrimitiveInt", "inputs": {"value": 0}},
    }
    (tmp_path / "flow.json").write_text(json.dumps(flow))
    items = ["--count", 50, "--input", "3.value"]
    assert queue(tmp_path / "flow.json", *items, "--server", comfy.url, "-o", tmp_path) == 1
    errors = capsys.readouterr().err
    assert cause in errors and errors.count("avatartex: ") == 1


def test_a_picture_too_large_for_the_server_as_a_png_still_arrives(comfy, portrait, tmp_path, monkeypatch):
    assert 0.99 < comfy.upload_limit / (100 * 2**20) < 1  # ComfyUI's default
    monkeypatch.setattr(client.Client, "upload_limit", 150_000)
    flow = {
        "1": {"class_type": "LoadImage", "inputs": {"image": ""}},
        "2": {"class_type": "SaveImage", "inputs": {"images": ["1", 0], "filename_prefix": "back"}},
    }
    (tmp_path / "flow.json").write_text(json.dumps(flow))
    before = set(comfy.input.glob("avatartex/*"))
    assert queue(tmp_path / "flow.json", portrait, "--server", comfy.url, "-o", tmp_path) == 0
    (sent,) = set(comfy.input.glob("avatartex/*")) - before
    assert sent.stat().st_size < 150_000
    back = pixels((tmp_path / portrait.stem / "back.png").read_bytes())
    assert abs(back - pixels(portrait.read_bytes())).mean() < 2


@pytest.mark.parametrize(
    ("workflow", "more", "cause"),
    [
        (PACK / "workflows" / "quick.json", [], "Export (API)"),
        ("multi_photo", [], "could be any of 1.image, 3.image, 5.image"),
        ("quick", ["--set", "UV Project.sise=1"], "no input UV Project.sise"),
        ("slow", [], "multi_photo, "),
    ],
)
def test_wrong_usage(portrait, tmp_path, capsys, workflow, more, cause):
    with fake_comfy(None) as url:
        assert queue(workflow, portrait, *more, "--server", url, "-o", tmp_path) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    "fault", [{"class_type": []}, {"_meta": None}, {"_meta": {"title": {}}}, {"inputs": 1}]
)
def test_a_damaged_workflow_is_refused(tmp_path, fault):
    (tmp_path / "flow.json").write_text(json.dumps({"1": {"class_type": "A", "inputs": {"a": 0}} | fault}))
    with pytest.raises(AvatarTexError, match="not a ComfyUI workflow"):
        load_workflow(tmp_path / "flow.json")


def test_no_server(counting, capsys):
    with fake_comfy(None) as url:
        pass
    assert queue(*counting, "--server", url) == 1
    assert "No ComfyUI answers" in capsys.readouterr().err


def test_lost_jobs_are_retried_and_one_that_always_kills_the_server_is_listed(
    counting, tmp_path, monkeypatch
):
    monkeypatch.setattr(client, "_QUEUE_CHECK", 0)
    tried = []

    def render(workflow):
        tried.append(item := workflow["1"]["inputs"]["item"])
        return None if item == 4 or tried == [0, 1] else ("1", "out_00007_.txt", b"x")

    with fake_comfy(render) as url:
        assert queue(*counting, "--server", url) == 1
    assert tried == [0, 1, 1, 2, 3, 4, 4, 4, 5]
    assert len(list(tmp_path.glob("out/*/out.txt"))) == 5
    assert list(json.loads((tmp_path / "out" / "failures.json").read_text())["failures"]) == ["item 4"]


def test_a_killed_run_carries_on(counting, tmp_path):
    tried, midway = [], threading.Event()

    def render(workflow):
        tried.append(workflow["1"]["inputs"]["item"])
        if tried == [0, 1, 2, 3]:
            return midway.set()
        return "1", "out.txt", b"x"

    with fake_comfy(render) as url:
        command = [sys.executable, "-m", "avatartex", "queue", *map(str, counting), "--server", url]
        with subprocess.Popen(command) as process:
            midway.wait(120)
            process.kill()
        assert queue(*counting, "--server", url) == 0
    assert tried == [0, 1, 2, 3, 3, 4, 5]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [f"00000{n}" for n in range(6)]


def test_output_names_never_clash_or_leave_the_folder():
    saved = [("8", "a", "head.obj"), ("8", "a", "head.mtl"), ("10", "b", "head.obj"), ("10", "b", "eye.png")]
    saved += [("11", "", "ComfyUI_00041_.png"), ("11", "", "ComfyUI_00042_.png"), ("12", "", "..\\../x.txt")]
    names = local_names([OutputFile(node, name, folder, "output") for node, folder, name in saved])
    assert list(names) == [
        "head.obj",
        "head.mtl",
        "2/head.obj",
        "2/eye.png",
        "ComfyUI.png",
        "ComfyUI-2.png",
        "x.txt",
    ]
