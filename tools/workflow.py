"""Makes the editor form of API workflows: `python -m avatartex.tools.workflow NAME...`.

`workflows/api/NAME.json` is the source. Each node's `_meta.group` names its group, and groups run from
left to right as they first appear. `tools/workflow_notes/NAME.md` becomes the note. A model that is
in the manifest and has a Hugging Face file is declared, so that the editor offers to download it.
"""

import argparse
import io
import tempfile
import uuid
from pathlib import Path

from PIL import Image, ImageOps

from ..core.formats.files import read_text, write_json
from ..core.headless.workflow import SHIPPED, load_workflow
from ..core.models import FOLDER_NAME, manifest
from .browser import editor
from .comfy import Server, prepare_base

TOOLS = Path(__file__).parent
THUMBNAIL_SIZE = (512, 512)


def declared_models() -> dict[str, dict[str, str]]:
    return {
        model.path: {
            "name": model.path,
            "url": f"https://huggingface.co/{model.repo}/resolve/main/{model.repo_path}",
            "directory": model.host_folder or FOLDER_NAME,
        }
        for model in manifest().values()
        if model.repo and model.repo_type == "model" and model.repo_path.endswith((".safetensors", ".pth"))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--screenshots", type=Path, help="a folder for pictures of the laid-out graphs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as base:
        prepare_base(Path(base))
        with Server(Path(base)) as server, editor(server.url) as page:
            for name in arguments.names or sorted(path.stem for path in SHIPPED.glob("*.json")):
                note = read_text(TOOLS / "workflow_notes" / f"{name}.md")
                request = {"api": load_workflow(name), "note": note, "models": declared_models()}
                graph = page.evaluate(read_text(TOOLS / "workflow_layout.js"), request)
                graph["id"] = str(uuid.uuid5(uuid.NAMESPACE_URL, f"avatartex/{name}"))
                write_json(SHIPPED.parent / f"{name}.json", graph)
                screenshot = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
                if arguments.screenshots:
                    screenshot.save(arguments.screenshots / f"{name}.png")
                if not (thumbnail := SHIPPED.parent / f"{name}.jpg").exists():
                    ImageOps.pad(screenshot, THUMBNAIL_SIZE, color="#202020").save(thumbnail)
                print(f"workflows/{name}.json")


if __name__ == "__main__":
    main()
