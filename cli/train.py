"""`avatartex train`"""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import AvatarTexError
from ..core.models import PACK, require
from .batch import gather_images
from .common import UsageError, add_models_argument, complain, positive, progress_bar

if TYPE_CHECKING:
    from ..core.geometry.template import Template
    from ..core.progress import Progress

_SAMPLES = 20_000  # as many as TexHub has


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True)
    stylegan = kinds.add_parser("stylegan", help="a StyleGAN2, for StyleGAN W-Optimize")
    stylegan.add_argument("textures", type=Path, metavar="FOLDER", help="of whole textures in one UV layout")

    inpainter = kinds.add_parser("inpainter", help="the latent inpainter, for TexHub Inpaint")
    add = inpainter.add_mutually_exclusive_group(required=True).add_argument
    add("textures", nargs="?", type=Path, metavar="FOLDER", help="of whole textures in one UV layout")
    add("--stylegan", metavar="FILE", help='learn from its samples instead; "stylegan" is the authors\' file')
    add = inpainter.add_argument
    add(
        "--samples",
        type=positive,
        default=_SAMPLES,
        metavar="N",
        help="of the StyleGAN (default: %(default)s)",
    )
    add("--portraits", nargs="+", type=Path, metavar="IMAGE_OR_FOLDER", help="whose poses give the masks")
    add("--vae", type=Path, metavar="FILE", help="default: sd-vae-ft-mse, from the models folder")

    for add in (stylegan.add_argument, inpainter.add_argument):
        add(
            "-o", "--output", type=Path, required=True, metavar="RUN", help="a folder; a run in it is resumed"
        )
        add("--preset", default="paper", metavar="NAME", help="paper (the default), or small for a CPU")
        add("--set", nargs="+", action="extend", type=_setting, default=[], metavar="NAME=VALUE",
            help="change settings of models_config/training.json")  # fmt: skip
        add("--steps", type=positive, metavar="N", help="stop at this step, not at the preset's end")
        add("--template", metavar="NAME_OR_FILE", help="whose layout the textures have (default: built in)")
        add("--cpu", action="store_true", help="even if there is a GPU")
    for kind in (stylegan, inpainter):
        add_models_argument(kind)


def run(arguments: argparse.Namespace) -> int:
    from ..core.pipeline.templates import choose_template
    from ..core.texhub.training.settings import InpainterSettings, StyleGanSettings

    is_stylegan = arguments.kind == "stylegan"
    try:
        kind = StyleGanSettings if is_stylegan else InpainterSettings
        settings = kind.preset(arguments.preset, **dict(arguments.set))
    except AvatarTexError as error:
        raise UsageError(str(error)) from error
    template = choose_template(arguments.template, arguments.models)
    with progress_bar("Training") as progress:
        print((_stylegan if is_stylegan else _inpainter)(arguments, settings, template, progress))
    return 0


def _stylegan(
    arguments: argparse.Namespace, settings: Any, template: "Template", progress: "Progress"
) -> Path:
    from ..core.texhub.training.sources import TextureFolder
    from ..core.texhub.training.stylegan import train_stylegan

    source = TextureFolder(arguments.textures, template.layout)
    return train_stylegan(source, arguments.output, settings, arguments.steps, arguments.cpu, progress)


def _inpainter(
    arguments: argparse.Namespace, settings: Any, template: "Template", progress: "Progress"
) -> Path:
    from accelerate import PartialState

    from ..core.face.models import load_face_models
    from ..core.pipeline.learned import stylegan
    from ..core.texhub.training.inpainter import train_inpainter
    from ..core.texhub.training.masks import PortraitMasks
    from ..core.texhub.training.sources import GeneratorSamples, Source, TextureFolder
    from ..core.texture.layout import check_layout

    device, vae = PartialState(cpu=arguments.cpu).device, arguments.vae or require("sd_vae", arguments.models)
    source: Source
    if arguments.stylegan:
        generator = stylegan(arguments.stylegan, arguments.models)
        check_layout(generator.layout, template, "StyleGAN")
        source = GeneratorSamples(generator.to(device), arguments.samples)
    else:
        source = TextureFolder(arguments.textures, template.layout)
    if not arguments.portraits:
        complain("The masks come from the few sample portraits. --portraits FOLDER gives more poses.")
    portraits = gather_images(arguments.portraits or [PACK / "samples"])
    masks = PortraitMasks(portraits, template, load_face_models(arguments.models, device))
    return train_inpainter(
        source, masks, vae, arguments.output, settings, arguments.steps, arguments.cpu, progress
    )


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("must read NAME=VALUE")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
