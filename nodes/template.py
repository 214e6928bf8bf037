"""Load Template and Transfer Texture."""

from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..core.formats.template import builtin_template
from ..core.geometry.template import Template
from ..core.pipeline.templates import BUILTIN, FOLDER, SUFFIXES, open_template
from ..core.texture.transfer import transfer_texture
from .sockets import (
    TemplateType,
    model_file,
    model_names,
    models_folder,
    output,
    progress_bar,
    schema,
    size_input,
    square_textures,
)


class LoadTemplate(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "Load Template",
            "Chooses the topology and UV layout of the head: the built-in one, HiFi3D++ or any head with "
            "UVs.",
            inputs=[
                io.Combo.Input(
                    "file",
                    [BUILTIN, *model_names(*SUFFIXES, under=FOLDER)],
                    tooltip=f"In models/avatartex/{FOLDER}: a head as OBJ or GLB, or a file from `avatartex "
                    "template`.",
                ),
                io.Boolean.Input(
                    "add_parts",
                    default=True,
                    tooltip="Gives an OBJ or GLB the eyeballs and teeth that it lacks, after its own "
                    "vertices.",
                ),
            ],
            outputs=[
                TemplateType.Output("template", tooltip="For Fit Portrait, NICP Fit or Transfer Texture.")
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, file: str = BUILTIN, **_: Any) -> Any:
        return file in model_names(*SUFFIXES, under=FOLDER) and model_file(file).stat().st_mtime_ns

    @classmethod
    def execute(cls, file: str, add_parts: bool) -> io.NodeOutput:
        if file == BUILTIN:
            return io.NodeOutput(builtin_template())
        return io.NodeOutput(
            open_template(model_file(file), models_folder("face_landmarks"), add_parts, progress_bar())
        )


class TransferTexture(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "Transfer Texture",
            "Moves a texture from one template's UV layout to another's.",
            inputs=[
                io.Image.Input("texture", tooltip="A texture, or a batch of them, in the source's layout."),
                size_input(),
                TemplateType.Input(
                    "source", optional=True, tooltip="The texture's template. Left open, the built-in one."
                ),
                TemplateType.Input(
                    "target",
                    optional=True,
                    tooltip="The template to move it to. Left open, the built-in one.",
                ),
            ],
            outputs=[
                io.Image.Output("texture", tooltip="In the target's layout, with its islands padded."),
                io.Mask.Output(
                    "found", tooltip="1 where the source has that skin. The rest is filled smoothly."
                ),
            ],
        )

    @classmethod
    def execute(
        cls, texture: Tensor, size: int, source: Template | None = None, target: Template | None = None
    ) -> io.NodeOutput:
        templates = source or builtin_template(), target or builtin_template()
        textures, found = transfer_texture(square_textures(texture), *templates, size, progress_bar())
        return output(textures, found[None])


NODES = [LoadTemplate, TransferTexture]
