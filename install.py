"""Run by ComfyUI-Manager, or by hand: fetches the small models and puts the samples in `input`."""

import shutil
import sys
from importlib import import_module
from pathlib import Path
from runpy import run_path

if __name__ == "__main__":
    pack = Path(__file__).absolute().parent
    run_path(str(pack / "__main__.py"))["import_pack"](pack)
    models = import_module("avatartex.core.models")
    base = models.comfy_base()
    if base is None:
        sys.exit(
            "Put this folder in ComfyUI's custom_nodes, or name ComfyUI's folder in "
            "COMFYUI_FOLDERS_BASE_PATH."
        )
    (base / "input").mkdir(exist_ok=True)
    for sample in (pack / "samples").glob("avatartex_*"):
        if not (base / "input" / sample.name).exists():
            shutil.copyfile(sample, base / "input" / sample.name)
    folder = base / "models" / models.FOLDER_NAME
    status = import_module("avatartex.cli.main").main(["models", "get", "--models", str(folder)])
    if status == 0:
        print("AvatarTex is ready. Restart ComfyUI and open `quick` under Templates.")
    sys.exit(status)
