"""Loaders for the texture stages' networks. They stay on the CPU until a stage needs them."""

from pathlib import Path

from comfy import model_management
from comfy.model_patcher import ModelPatcher
from comfy_api.latest import io

from ..core.errors import AvatarTexError
from ..core.formats.vgg import load_vgg
from ..core.geometry.template import Template
from ..core.models import manifest, require
from ..core.packages import naming_missing_packages
from ..core.pipeline.learned import load_stylegan_for
from .sockets import TemplateType, device, face_models, model_file, model_names, models_folder, schema

StyleGanType = io.Custom("AVATARTEX_STYLEGAN")  # Generator
VggType = io.Custom("AVATARTEX_VGG")  # Vgg
InpainterType = io.Custom("AVATARTEX_INPAINTER")  # a ModelPatcher round an Inpainter


class _Loader(io.ComfyNode):
    USUAL: str  # the manifest's name for the file that the workflows use

    @classmethod
    def _file_input(cls, tooltip: str, *suffixes: str) -> io.Combo.Input:
        usual = manifest()[cls.USUAL].path
        others = {model.path for model in manifest().values()}
        names = [usual, *(name for name in model_names(*suffixes) if name not in others)]
        return io.Combo.Input("file", names, tooltip=f"In models/avatartex. {tooltip}")

    @classmethod
    def _path(cls, file: str) -> Path:
        if file == manifest()[cls.USUAL].path:
            return require(cls.USUAL, models_folder(cls.USUAL))
        return model_file(file)

    @classmethod
    def validate_inputs(cls, file: str) -> bool | str:
        """Stops a workflow before its first stage, saying where to get the file."""
        try:
            cls._path(file)
        except AvatarTexError as error:
            return str(error)
        return True

    @classmethod
    def fingerprint_inputs(cls, file: str, **others: object) -> int:
        """Training replaces a file under its name."""
        return cls._path(file).stat().st_mtime_ns


class LoadStyleGan(_Loader):
    USUAL = "stylegan"

    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "Load StyleGAN",
            "Loads a StyleGAN2 or StyleGAN3 texture generator. Code inside a snapshot is never run.",
            inputs=[
                cls._file_input(
                    "An NVlabs snapshot, or a file from `avatartex train`.", ".pkl", ".safetensors"
                ),
                TemplateType.Input(
                    "template",
                    optional=True,
                    tooltip="Only for a .pkl snapshot that was trained in another layout than HiFi3D++.",
                ),
            ],
            outputs=[StyleGanType.Output("stylegan")],
        )

    @classmethod
    def execute(cls, file: str, template: Template | None = None) -> io.NodeOutput:
        return io.NodeOutput(load_stylegan_for(cls._path(file), face_models(), template))


class LoadVgg(_Loader):
    USUAL = "vgg19"

    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "Load VGG",
            "Loads the network whose features StyleGAN W-Optimize compares.",
            inputs=[cls._file_input("The paper uses VGG-19; other depths load too.", ".safetensors")],
            outputs=[VggType.Output("vgg")],
        )

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        return io.NodeOutput(load_vgg(cls._path(file)))


class LoadInpainter(_Loader):
    USUAL = "inpainter"

    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "Load Inpainter",
            "Loads a trained latent inpainter for TexHub Inpaint.",
            inputs=[cls._file_input("A file from `avatartex train inpainter`.", ".safetensors")],
            outputs=[InpainterType.Output("inpainter")],
        )

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        with naming_missing_packages():
            from ..core.formats.inpainter import load_inpainter

        model = load_inpainter(cls._path(file))
        return io.NodeOutput(ModelPatcher(model, device(), model_management.unet_offload_device()))


NODES = [LoadStyleGan, LoadVgg, LoadInpainter]
