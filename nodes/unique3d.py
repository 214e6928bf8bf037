"""Unique3D Mesh and its loader."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from comfy import model_management
from comfy.model_patcher import ModelPatcher
from comfy_api.latest import io
from torch import Tensor, nn

from ..core.face.face import Face
from ..core.models import require
from ..core.networks.unique3d.settings import Settings
from ..core.packages import naming_missing_packages
from .mesh import to_host
from .sockets import FacesType, device, models_folder, output, progress_bar, schema, seed_input, to_device

Unique3DType = io.Custom("AVATARTEX_UNIQUE3D")  # the model, and a ModelPatcher for each of its networks

_PRECISIONS = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
_WORKING_MEMORY = 2 << 30  # bytes besides the weights


class LoadUnique3D(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "Load Unique3D",
            "Loads Unique3D's multi-view and normal models from models/avatartex/unique3d.",
            inputs=[
                io.Combo.Input(
                    "precision",
                    ["auto", *_PRECISIONS],
                    tooltip="Auto is bf16, as upstream, where the device has it.",
                )
            ],
            outputs=[Unique3DType.Output("unique3d", tooltip="For Unique3D Mesh.")],
        )

    @classmethod
    def execute(cls, precision: str) -> io.NodeOutput:
        with naming_missing_packages():
            from ..core.networks.unique3d.load import load_unique3d

        usual = model_management.unet_dtype(device(), supported_dtypes=list(_PRECISIONS.values()))
        dtype = _PRECISIONS.get(precision, usual if usual in _PRECISIONS.values() else torch.bfloat16)
        model = load_unique3d(require("unique3d", models_folder("unique3d")), dtype)
        networks = [part for each in (model.views, model.normals) for part in (each.denoiser, each.coders)]
        patchers = {network: ModelPatcher(network, device(), torch.device("cpu")) for network in networks}
        return io.NodeOutput((model, patchers))


class Unique3DMesh(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "Unique3D Mesh",
            "Imagines the portrait from four sides, and sculpts a coloured mesh from their normal maps.",
            inputs=[
                Unique3DType.Input("unique3d", tooltip="From Load Unique3D."),
                FacesType.Input(
                    "face", tooltip="From Find Face. A frontal portrait with the whole head in it works best."
                ),
                seed_input("Another seed gives other sides and another back."),
                io.Int.Input(
                    "steps", default=Settings.steps, min=1, max=200, tooltip="Of each of the two diffusions."
                ),
                io.Float.Input(
                    "guidance",
                    default=Settings.guidance,
                    min=1,
                    max=10,
                    step=0.1,
                    tooltip="How closely they follow the picture.",
                ),
                io.Float.Input(
                    "edge_length",
                    default=Settings.edge_length,
                    min=Settings.edge_length,
                    max=0.08,
                    step=0.001,
                    tooltip="The size of the triangles, on a mesh that is 2 high. Larger is quicker and "
                    "smoother.",
                ),
                io.Image.Input(
                    "views",
                    optional=True,
                    tooltip="Another Unique3D Mesh's views after upscaling or retouching, as a batch of "
                    "four or a two-by-two grid. The front stays the portrait.",
                ),
            ],
            outputs=[
                io.Mesh.Output("mesh", tooltip="With vertex colours, for NICP Fit."),
                io.Image.Output("views", tooltip="Front, the subject's left, back and right."),
                io.Image.Output("normals", tooltip="The normal map of each view, in its camera's frame."),
            ],
        )

    @classmethod
    def execute(
        cls,
        unique3d: tuple[Any, dict[nn.Module, ModelPatcher]],
        face: tuple[Face, ...],
        seed: int,
        steps: int,
        guidance: float,
        edge_length: float,
        views: Tensor | None = None,
    ) -> io.NodeOutput:
        from ..core.networks.unique3d.generate import generate

        model, patchers = unique3d

        @contextmanager
        def resident(network: nn.Module) -> Iterator[None]:
            model_management.load_models_gpu([patchers[network]], _WORKING_MEMORY, force_full_load=True)
            try:
                yield
            finally:
                model_management.unload_model_and_clones(patchers[network])

        settings = Settings(seed, steps, guidance, edge_length)
        made = generate(to_device(face[0]), model, resident, settings, views, progress_bar())
        return output(to_host(made.surface), made.views, made.normals)


NODES = [LoadUnique3D, Unique3DMesh]
