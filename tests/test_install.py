"""Installing as users do: a clone in an empty ComfyUI, and a wheel."""

import io
import os
import re
import shutil
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from avatartex import __version__
from avatartex.core.models import PACK, manifest, preset_models
from avatartex.tests.heads import check_portrait_head, saved_files
from avatartex.tools.comfy import Server

SHIPPED = (
    "__init__.py",
    "__main__.py",
    "cli",
    "core",
    "models_config",
    "nodes",
    "samples",
    "web",
    "workflows",
)


def clone(folder):
    names = subprocess.run(
        ["git", "ls-files", "-zco", "--exclude-standard"], cwd=PACK, capture_output=True, text=True
    ).stdout
    if not names:
        pytest.skip("needs a git checkout")
    names = [name for name in names.split("\0") if (PACK / name).is_file()]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(PACK / name, folder / name)
    return names


def python(*arguments, cwd, **environment):
    kept = {
        k: v for k, v in os.environ.items() if k not in ("AVATARTEX_MODELS", "HF_HUB_OFFLINE", "HF_TOKEN")
    }
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=kept | environment, capture_output=True, text=True)


@pytest.fixture
def mirror(models):
    """Serves the small models on loopback, as Google's storage and Hugging Face do."""
    wanted = [manifest()[name] for name in preset_models("quick")]
    files = {model.repo_path or model.path: model for model in wanted}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            model = files.get(self.path.partition("?")[0].rpartition("/")[2])
            if model is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(model.location(models).stat().st_size))
            self.send_header("ETag", f'"{model.sha256}"')
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()
            return model

        def do_GET(self):
            if model := self.do_HEAD():
                data = model.location(models).read_bytes()
                self.wfile.write(data[::-1] if model.name in server.corrupt else data)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.corrupt, server.url = set(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_from_an_empty_comfyui_to_a_head_on_screen(tmp_path, comfy_source, editor, mirror, monkeypatch):
    from avatartex.tools.browser import queue

    base = tmp_path / "My ComfyUI"
    pack = base / "custom_nodes" / "avatar.tex-main"
    clone(pack)
    face_models = pack / "models_config" / "manifest" / "face.json"
    face_models.write_text(re.sub(r'("url": ")https://[^/]+', rf"\g<1>{mirror.url}", face_models.read_text()))
    mirrored = {"HF_ENDPOINT": mirror.url, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}

    mirror.corrupt.add("face_detector")
    failed = python("install.py", cwd=pack, **mirrored)
    assert failed.returncode == 1 and "wrong checksum" in failed.stderr
    missing = python(pack, "reconstruct", pack / "samples", "-o", "out", cwd=tmp_path)
    assert missing.returncode == 1 and len(missing.stderr.splitlines()) == 2
    assert str(base / "models" / "avatartex" / "face_detection") in missing.stderr
    assert "models get face_detector" in missing.stderr
    mirror.corrupt.clear()
    assert python("install.py", cwd=pack, **mirrored).returncode == 0

    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    with Server(base) as server, editor(server.url) as page:
        imported = set(re.findall(r"\| +(\w+)$", server.log.read_text(), re.MULTILINE))
        assert "torch" in imported
        assert not imported & {
            "diffusers",
            "platformdirs",
            "pygltflib",
            "tflite",
            "trimesh",
            "ray",
            "accelerate",
        }

        page.get_by_role("button", name="Templates").click()
        page.get_by_role("dialog").get_by_text(pack.name).first.click()
        page.get_by_test_id("template-workflow-quick").click()
        page.wait_for_function("app.graph.nodes.some(node => node.type == 'AvatarTexSaveHead')", polling=250)
        viewer = page.locator(".dom-widget canvas").first
        assert skin_share(viewer) < 0.005
        check_portrait_head(saved_files(server, server.wait(queue(page)))["head.glb"], 1024)
        assert any(skin_share(viewer) > 0.02 or page.wait_for_timeout(1000) for _ in range(60))
        page.screenshot(path=tmp_path / "editor.png")


def skin_share(element):
    red, green, blue = np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB"), int).T
    return ((red > green + 15) & (green > blue + 3) & (blue > 40)).mean()


def test_the_wheel_holds_the_whole_pack_and_makes_a_head(tmp_path, models, portrait):
    tracked = clone(tmp_path / "source")
    built = python(
        "-m", "pip", "wheel", "--no-deps", "--no-index", "--no-build-isolation", "./source", cwd=tmp_path
    )
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(tmp_path / f"avatartex-{__version__}-py3-none-any.whl") as wheel:
        held = {name.partition("/")[2] for name in wheel.namelist() if name.startswith("avatartex/")}
        wheel.extractall(tmp_path / "site")
    assert held - {"install.py"} == {name for name in tracked if name.partition("/")[0] in SHIPPED}
    arguments = [portrait, "-o", tmp_path, "--size", "128", "--models", models]
    made = python("-m", "avatartex", "reconstruct", *arguments, cwd=tmp_path / "site")
    assert made.returncode == 0, made.stderr
    check_portrait_head((tmp_path / portrait.stem / "head.glb").read_bytes(), 128)
