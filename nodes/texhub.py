"""TexHub Prompt and TexHub Save."""

import hashlib
import json
from pathlib import Path

import folder_paths
from comfy_api.latest import io
from torch import Tensor

from ..core.formats.files import write_bytes
from ..core.formats.images import to_pil
from ..core.formats.template import builtin_template
from ..core.geometry.template import Template
from ..core.texhub.checks import MIN_SCORE, judge
from ..core.texhub.dataset import EMPTY, Record, TextureSet, encode_item, item_name
from ..core.texhub.generate import settings_of
from ..core.texhub.prompts import Item, parse_words
from .sockets import TemplateType, check_square, face_models, inside, schema, seed_input

ItemType = io.Custom("AVATARTEX_TEXHUB_ITEM")  # Item

_open_sets: dict[Path, TextureSet] = {}  # the last one, so that an item costs the same in a set of any size


class TexHubPrompt(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "TexHub Prompt",
            "The prompt and the noise seed of one item of a TexHub set.",
            inputs=[
                seed_input("Names the set. The same seed and item always give the same prompt and noise."),
                io.Int.Input(
                    "item",
                    default=0,
                    min=0,
                    max=10**9,
                    control_after_generate=io.ControlAfterGenerate.increment,
                    tooltip="Counting up from 0 spreads the set evenly over all combinations of words.",
                ),
                io.String.Input(
                    "words",
                    default="",
                    multiline=True,
                    dynamic_prompts=False,
                    placeholder="Empty: the paper's words. To change a list:\nstyle: claymation, watercolour",
                    tooltip="Lines of `slot: word, word` replace the paper's character, style or color list. "
                    "A `prompt:` line replaces the sentence, and may bring in new {slots}.",
                ),
            ],
            outputs=[
                io.String.Output("prompt", tooltip="For the text encoder."),
                io.Int.Output("noise_seed", tooltip="For the sampler."),
                ItemType.Output("item", tooltip="For TexHub Save."),
            ],
        )

    @classmethod
    def execute(cls, seed: int, item: int, words: str) -> io.NodeOutput:
        drawn = parse_words(words).item(seed, item)
        return io.NodeOutput(drawn.prompt, drawn.noise_seed, drawn)


class TexHubSave(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "TexHub Save",
            "Adds a texture to a set with its prompt and settings, or sets it aside with the reason.",
            inputs=[
                io.Image.Input("texture", tooltip="A whole texture. Each of a batch is saved."),
                io.String.Input(
                    "folder", default="texhub", tooltip="The set's folder, inside ComfyUI's output."
                ),
                io.Float.Input(
                    "min_score",
                    default=MIN_SCORE,
                    min=0,
                    max=1,
                    step=0.05,
                    tooltip="Below this, a texture is misaligned. 0.5 allows about 15 px at 1024; "
                    "0 allows all.",
                ),
                ItemType.Input(
                    "item", optional=True, tooltip="From TexHub Prompt: the name, prompt and seed."
                ),
                TemplateType.Input(
                    "template", optional=True, tooltip="Whose layout to check. Default: built in."
                ),
                io.String.Input(
                    "hand_over",
                    default="",
                    optional=True,
                    advanced=True,
                    tooltip="Leave empty. `avatartex texhub generate` sets it, to fetch each texture from a "
                    "temporary file and keep the set on its own disk.",
                ),
            ],
            outputs=[io.Float.Output("score", tooltip="From 0 to 1; of a batch, the lowest.")],
            hidden=[io.Hidden.prompt, io.Hidden.unique_id],
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls,
        texture: Tensor,
        folder: str,
        min_score: float,
        item: Item | None = None,
        template: Template | None = None,
        hand_over: str = "",
    ) -> io.NodeOutput:
        check_square(texture)
        template = template or builtin_template()
        known = EMPTY | _facts(item) | settings_of(cls.hidden.prompt, cls.hidden.unique_id)
        kind = "temp" if hand_over else "output"
        root = Path(folder_paths.get_directory_by_type(kind)).resolve()
        files: list[dict[str, str]] = []
        records: list[Record] = []
        for number, pixels in enumerate(texture[..., :3].float()):
            verdict, picture = judge(pixels, template, face_models(), min_score), to_pil(pixels.nan_to_num())
            record = known | {"layout": template.layout, "score": verdict.score, "rejected": verdict.rejected}
            if hand_over:
                path = inside(root, f"texhub_{hand_over}_{number}.png")
                write_bytes(path, encode_item(picture, record))
            else:
                textures = _open(inside(root, folder))
                name = item_name(item.seed, item.item) + (f"_{number}" if number else "") if item else None
                name = name or hashlib.sha256(picture.tobytes()).hexdigest()[:16]
                old = textures.get(name)
                finished = old and old["settings_id"] == record["settings_id"]
                record = old if old and finished else textures.add(name, picture, record)
                path = textures.path(record)
            records.append(record)
            files.append(
                {"filename": path.name, "subfolder": path.parent.relative_to(root).as_posix(), "type": kind}
            )
        lines = [f"score {record['score']:.2f}, {record['rejected'] or 'kept'}" for record in records]
        return io.NodeOutput(
            min(r["score"] for r in records), ui={"images": files, "text": ["\n".join(lines)]}
        )


def _facts(item: Item | None) -> Record:
    if item is None:
        return {}
    words = {"style": item.words.get("style", ""), "words": json.dumps(item.words)}
    return {
        "prompt": item.prompt,
        "seed": item.seed,
        "item": item.item,
        "noise_seed": item.noise_seed,
    } | words


def _open(folder: Path) -> TextureSet:
    if folder not in _open_sets or _open_sets[folder].changed_on_disk():
        _open_sets.clear()
        _open_sets[folder] = TextureSet(folder)
    return _open_sets[folder]


NODES = [TexHubPrompt, TexHubSave]
