"""`avatartex texhub seed`"""

import argparse
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from ..core.errors import AvatarTexError
from ..core.formats.files import discard_partials, file_digest, read_text, write_bytes
from ..core.headless.folders import digest_of
from ..core.models import MissingModelError, comfy_base
from ..core.pipeline.options import Options
from ..core.texhub.prompts import parse_words
from .batch import gather_images
from .common import UsageError, add_device_argument, add_models_argument, complain, positive

FOLDER = "texhub_seed"  # in ComfyUI's input, where the workflow reads it
PAPER_COUNT = 80
PLAIN_WORDS = {"character": "human", "style": "realistic portrait", "color": "natural"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("sources, in any mix").add_argument
    add("--textures", nargs="+", type=Path, default=[], metavar="PATH", help="ready UV textures, or folders")
    add("--portraits", nargs="+", type=Path, default=[], metavar="PATH", help="portraits to reconstruct")
    add("--heads", nargs="+", type=Path, default=[], metavar="FILE", help="textured head meshes to wrap")
    add("--stylegan", metavar="FILE", help="a StyleGAN to sample")
    add("--count", type=positive, default=PAPER_COUNT, metavar="N", help="its samples (default: %(default)s)")
    add = parser.add_argument_group(
        "captions, for sources with no .txt of the same name beside them"
    ).add_argument
    for slot, word in PLAIN_WORDS.items():
        add(f"--{slot}", default=word, metavar="WORDS", help="default: %(default)s")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", help=f"default: ComfyUI/input/{FOLDER}"
    )
    parser.add_argument("--size", type=int, default=Options.size, help="in pixels (default: %(default)s)")
    parser.add_argument("--template", metavar="NAME_OR_FILE", help="whose layout to use (default: built in)")
    add_device_argument(parser)
    add_models_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    if not (arguments.textures or arguments.portraits or arguments.heads or arguments.stylegan):
        raise UsageError("Give a source: --textures, --portraits, --heads or --stylegan.")
    base = comfy_base()
    folder = arguments.output or (base and base / "input" / FOLDER)
    if not folder:
        raise UsageError(f"Give -o with the folder {FOLDER} inside your ComfyUI's input folder.")
    try:
        options = Options.of(
            **{name: getattr(arguments, name) for name in ("size", "template", "device", "models")}
        )
    except AvatarTexError as error:
        raise UsageError(str(error)) from error
    caption = parse_words().fill({slot: getattr(arguments, slot) for slot in PLAIN_WORDS})
    status = 0
    for source, number, make in _sources(arguments, options):
        try:
            _add(folder, source, number, make, caption, options)
        except MissingModelError:
            raise
        except AvatarTexError as error:
            complain(f"{source}: {error}")
            status = 1
    print(
        f"{folder} holds {len(list(folder.glob('*.txt')))} captioned textures. The paper used {PAPER_COUNT}."
    )
    return status


def _sources(arguments: argparse.Namespace, options: Options) -> list[tuple[Path, str, Callable[[], Any]]]:
    """Each texture's file, its number in that file if any, and what makes it."""
    from ..core.pipeline import seeds
    from ..core.pipeline.learned import model_path

    kinds = {
        seeds.from_texture: gather_images(arguments.textures),
        seeds.from_portrait: gather_images(arguments.portraits),
        seeds.from_head: arguments.heads,
    }
    sources: list[tuple[Path, str, Callable[[], Any]]] = [
        (path, "", partial(make, path, options)) for make, paths in kinds.items() for path in paths
    ]
    for number in range(arguments.count if arguments.stylegan else 0):
        make = partial(seeds.from_stylegan, arguments.stylegan, number, options)
        sources.append((model_path(arguments.stylegan, options.models), f"-{number:04d}", make))
    return sources


def _add(
    folder: Path, source: Path, number: str, make: Callable[[], Any], caption: str, options: Options
) -> None:
    from ..core.formats.images import save_image

    # ComfyUI's loader finds a caption by replacing the picture's suffix anywhere in its path.
    name = f"{source.stem.replace('.', '_')}-{_identity(source, options)}{number}"
    picture, words = folder / f"{name}.png", folder / f"{name}.txt"
    discard_partials(folder, [picture.name, words.name])
    texture = None if picture.exists() else make()
    if not words.exists():  # else the user may have edited it
        own = source.with_suffix(".txt")
        write_bytes(words, (read_text(own).strip() if own.is_file() else caption).encode())
    if texture is not None:
        save_image(texture, picture)
        print(f"{source} -> {picture}", flush=True)


@lru_cache(maxsize=1)
def _identity(source: Path, options: Options) -> str:
    return digest_of([file_digest(source), options.size, options.template])[:8]
