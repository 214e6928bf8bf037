"""FLUX SDEdit Refine from outside ComfyUI: that part of a workflow, run on a server."""

import io
from typing import Any
from urllib.parse import quote

from PIL import Image
from torch import Tensor

from ..errors import AvatarTexError
from ..formats.images import load_image, png_bytes
from ..geometry.template import Template
from ..headless.client import Client, output_files
from ..headless.workflow import load_workflow, upstream
from ..models import MissingModelError, command_line, manifest
from ..progress import Progress, silent
from ..texhub.guide import draw_guide

_NODE = "AvatarTexFLUXSDEditRefine"
_OURS = ("texture", "guide", "protect")  # inputs that are made here and uploaded


class RemoteRefiner:
    """Takes the models, prompt and settings from the workflow `source`, and checks that `server` has them."""

    def __init__(self, server: str | None, source: str) -> None:
        if server is None:
            raise AvatarTexError("FLUX runs in ComfyUI. Give its address as `server`, or turn `refine` off.")
        self._client, workflow = Client(server), load_workflow(source)
        found = [key for key, node in workflow.items() if node["class_type"] == _NODE]
        if len(found) != 1:
            raise AvatarTexError(
                f"{source} has {len(found)} FLUX SDEdit Refine nodes. Give a workflow with one."
            )
        self._key, self._inputs = found[0], workflow[found[0]]["inputs"]
        theirs = {name: value for name, value in self._inputs.items() if name not in _OURS}
        self._part = upstream(workflow | {self._key: _node(_NODE, **theirs)}, self._key)
        self._check_server()

    def __call__(
        self, template: Template, texture: Tensor, confidence: Tensor, seed: int, progress: Progress = silent
    ) -> Tensor:
        """`texture` [S,S,3] refined. If the workflow protects any texels, `confidence` [S,S] says which."""
        size = self._inputs.get("size")
        pictures = {
            "texture": texture,
            "guide": draw_guide(template, size if isinstance(size, int) else len(texture)),
            "protect": confidence[..., None].expand_as(texture),
        }
        workflow, inputs = dict(self._part), self._inputs | {"seed": seed}
        for name in pictures.keys() & inputs.keys():
            image = self._client.upload(png_bytes(pictures[name]))
            load = _node("LoadImageMask", image=image, channel="red") if name == "protect" else None
            workflow[f"uploaded_{name}"] = load or _node("LoadImage", image=image)
            inputs[name] = [f"uploaded_{name}", 0]
        workflow[self._key] = _node(_NODE, **inputs)
        workflow["refined_preview"] = _node("PreviewImage", images=[self._key, 0])
        file = next(f for f in output_files(self._client.run(workflow)) if f.node == "refined_preview")
        progress(1)
        return load_image(Image.open(io.BytesIO(self._client.download(file)))).to(texture)

    def _check_server(self) -> None:
        known = {model.path: model for model in manifest().values()}
        missing = []
        for node in self._part.values():
            kind = node["class_type"]
            described = self._client.get(f"/object_info/{quote(kind, safe='')}").get(kind)
            if described is None:
                raise MissingModelError(
                    f"ComfyUI at {self._client.url} has no node {kind}. Install its pack there."
                )
            for name, (socket, *details) in described["input"].get("required", {}).items():
                # Nodes on ComfyUI's older interface list their choices in place of a type.
                choices = details[0].get("options") if socket == "COMBO" else socket
                value = node["inputs"].get(name)
                if isinstance(choices, list) and isinstance(value, str) and value not in choices:
                    missing.append(value)
        if missing:
            ours = [known[file] for file in missing if file in known]
            places = [f"models/{known[f].host_folder}/{f}" if f in known else f for f in missing]
            steps = [model.manual for model in ours if model.manual]
            if names := [model.name for model in ours if not model.manual]:
                steps.append(f"On that machine, run: {command_line('models', 'get', *names)}")
            raise MissingModelError(
                f"ComfyUI at {self._client.url} lacks {', '.join(places)}.\n" + " ".join(steps)
            )


def _node(class_type: str, **inputs: Any) -> dict[str, Any]:
    return {"class_type": class_type, "inputs": inputs}
