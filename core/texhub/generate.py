"""Generating one TexHub item on a server, as a job. Needs no torch."""

import io
import json
import uuid
from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from ..errors import AvatarTexError
from ..headless.client import Client, output_files
from ..headless.folders import digest_of
from ..headless.jobs import Job
from ..headless.workflow import Workflow, find_input, upstream, with_input
from .dataset import Record, TextureSet, item_name, record_in

PROMPT, SAVE = "AvatarTexTexHubPrompt", "AvatarTexTexHubSave"
_PER_ITEM = {PROMPT: ("item", "seed"), SAVE: ("folder", "hand_over")}


def settings_of(workflow: Workflow, save: str) -> Record:
    """The `settings` and `settings_id` of what the TexHub Save node `save` receives."""
    settings: dict[str, Any] = {}
    for node_id, node in sorted(upstream(workflow, save).items()):
        inputs = {k: v for k, v in node["inputs"].items() if k not in _PER_ITEM.get(node["class_type"], ())}
        # The editor writes 1.0 as 1, and the server turns it back.
        inputs = {k: int(v) if isinstance(v, float) and v.is_integer() else v for k, v in inputs.items()}
        settings[f"{node['class_type']} {node_id}"] = inputs
    return {"settings": json.dumps(settings, sort_keys=True), "settings_id": digest_of(settings)}


@dataclass(frozen=True)
class GenerateWork:
    workflow: Workflow  # cut down to what TexHub Save needs
    prompt: str  # node ids
    save: str
    run: str = field(default_factory=lambda: uuid.uuid4().hex[:12])

    @classmethod
    def of(cls, workflow: Workflow) -> "GenerateWork":
        try:
            save = find_input(workflow, f"{SAVE}.texture")[0]
            workflow = upstream(workflow, save)
            prompt = find_input(workflow, f"{PROMPT}.item")[0]
        except AvatarTexError as error:
            raise AvatarTexError(
                "The workflow needs one TexHub Prompt that leads to one TexHub Save."
            ) from error
        return cls(workflow, prompt, save)

    def missing(self, textures: TextureSet, numbers: range, redo: bool = False) -> list[Job]:
        seed, wanted = self.workflow[self.prompt]["inputs"]["seed"], self._settings()["settings_id"]
        if not isinstance(seed, int):
            raise AvatarTexError("TexHub Prompt's seed must be a number, not a link. Give --seed.")
        jobs = (Job(item_name(seed, number), number) for number in numbers)
        return [job for job in jobs if redo or (textures.get(job.name) or {}).get("settings_id") != wanted]

    def __call__(self, job: Job, server: Client | None) -> bytes:
        assert server
        # One temporary file for each run and server, so that the server does not keep a second set.
        slot = digest_of([self.run, server.url])
        workflow = with_input(self.workflow, (self.save, "hand_over"), slot)
        outputs = server.run(with_input(workflow, (self.prompt, "item"), job.source))
        files = [file for file in output_files(outputs) if file.node == self.save]
        if len(files) != 1:
            raise AvatarTexError(
                f"TexHub Save gave {len(files)} textures for one item. Set the batch size to 1."
            )
        return server.download(files[0])

    def store(self, textures: TextureSet, job: Job, png: bytes) -> Record:
        with Image.open(io.BytesIO(png)) as picture:
            return textures.add(job.name, picture.convert("RGB"), record_in(picture) | self._settings())

    def _settings(self) -> Record:
        return settings_of(self.workflow, self.save)
