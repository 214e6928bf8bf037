"""A real ComfyUI with the pack loaded, on loopback, for tests, benchmarks and `make comfy`."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from ..core.errors import AvatarTexError
from ..core.headless.client import Client, ServerLostError
from ..core.models import FOLDER_NAME, PACK, manifest

CACHE = PACK / ".cache"
COMFYUI = Path(os.environ.get("COMFYUI_DIR") or CACHE / "ComfyUI")
MODELS = Path(os.environ.get("AVATARTEX_MODELS") or CACHE / "models")
PACK_FOLDER = "ComfyUI-AvatarTex"


def link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target, target.is_dir())


def prepare_base(base: Path, models: Path | None = MODELS) -> None:
    """Links the pack into a ComfyUI base folder; unless `models` is None, those and the samples too."""
    link(base / "custom_nodes" / PACK_FOLDER, PACK)
    if models is None:
        return
    for model in models.iterdir():
        link(base / "models" / FOLDER_NAME / model.name, model)
    for entry in manifest().values():
        if entry.host_folder and entry.installed(models):
            link(entry.location(base / "models" / FOLDER_NAME), entry.location(models))
    (base / "input").mkdir(exist_ok=True)
    for sample in (PACK / "samples").glob("avatartex_*"):
        (base / "input" / sample.name).write_bytes(sample.read_bytes())


def command(base: Path, *options: str) -> list[str]:
    fixed = ["--listen", "127.0.0.1", "--base-directory", str(base), "--database-url", "sqlite:///:memory:"]
    return [sys.executable, str(COMFYUI / "main.py"), *fixed, *options]


class Server(Client):
    """Runs for the length of a `with` block, and is its own client."""

    def __init__(self, base: Path, *options: str, cpu: bool = True) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        super().__init__(f"http://127.0.0.1:{port}")
        self.base, self.log = base, base / "server.log"
        self.input, self.output, self.models = base / "input", base / "output", base / "models"
        self._command = command(base, "--port", str(port), *options, *(["--cpu"] if cpu else []))

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self._command, cwd=self.base, stdout=log, stderr=log)
        deadline = time.monotonic() + 600
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                self.get("/queue")
                return
            except ServerLostError:
                time.sleep(0.25)
        self.stop()
        raise AvatarTexError(f"ComfyUI did not start:\n{self.log.read_text()[-3000:]}")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> "Server":
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


def main() -> None:
    """Serves the editor until interrupted. Arguments go to ComfyUI."""
    import torch

    base = CACHE / "comfy"
    prepare_base(base)
    device = [] if torch.accelerator.is_available() else ["--cpu"]
    os.execv(sys.executable, command(base, *device, *sys.argv[1:]))


if __name__ == "__main__":
    main()
