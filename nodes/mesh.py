"""Load Mesh and NICP Fit."""

from pathlib import Path
from typing import Any, TypeGuard

import folder_paths
import torch
from comfy_api.latest import Types, io
from torch import Tensor

from ..core.colour import to_linear, to_srgb
from ..core.errors import AvatarTexError
from ..core.face.face import Face
from ..core.formats.meshes import MESH_SUFFIXES, load_mesh, read_mesh
from ..core.formats.pins import parse_pins
from ..core.formats.template import builtin_template
from ..core.geometry.locate import NoHeadError
from ..core.geometry.mesh_fit import LANDMARK_SOURCES, fit_mesh
from ..core.geometry.surface import Surface
from ..core.geometry.template import Template
from ..core.pipeline.options import Options
from ..core.pixels import dilate, resize
from ..core.progress import share
from . import pin_editor
from .sockets import (
    FacesType,
    HeadType,
    TemplateType,
    face_models,
    inside,
    output,
    progress_bar,
    schema,
)

_NO_FILE = "none"
_SEARCHED_SIZE = 768


def to_host(surface: Surface) -> Types.MESH:
    """The host's vertex colours are linear, as glTF's are."""
    return Types.MESH(
        vertices=surface.vertices[None],
        faces=surface.triangles[None],
        uvs=None if surface.uvs is None else surface.uvs[None],
        vertex_colors=None if surface.colours is None else to_linear(surface.colours)[None],
        texture=None if surface.texture is None else surface.texture[None],
    )


def from_host(mesh: Types.MESH, number: int) -> Surface:
    """One mesh of a batch, which may be padded or a list."""

    def item(values: Any, counts: Any = None) -> Any:
        if values is None:
            return None
        return values[min(number, len(values) - 1)][: None if counts is None else int(counts[number])].cpu()

    vertices, colours, uvs = (
        item(values, mesh.vertex_counts) for values in (mesh.vertices, mesh.vertex_colors, mesh.uvs)
    )
    texture = None if uvs is None else item(mesh.texture)
    return Surface(
        vertices.float(),
        item(mesh.faces, mesh.face_counts).long(),
        None if colours is None else to_srgb(colours[:, :3].float().nan_to_num().clamp(0, 1)),
        None if texture is None else uvs.float().nan_to_num(),
        None if texture is None else texture[..., :3].float(),
    )


class LoadMesh(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        root = Path(folder_paths.get_input_directory())
        paths = [*root.glob("*"), *root.glob("3d/**/*")]
        names = sorted(
            path.relative_to(root).as_posix() for path in paths if path.suffix.lower() in MESH_SUFFIXES
        )
        return schema(
            "Load Mesh",
            "Reads an OBJ, GLB, glTF, PLY or STL file, with its texture or vertex colours.",
            inputs=[
                io.Combo.Input(
                    "file",
                    [*names, _NO_FILE],
                    tooltip="In ComfyUI's input folder or under input/3d. Keep an OBJ's MTL and textures "
                    "beside it.",
                ),
                io.MultiType.Input(
                    "model_3d",
                    [io.File3DAny, io.File3DGLB, io.File3DGLTF, io.File3DOBJ, io.File3DPLY, io.File3DSTL],
                    optional=True,
                    tooltip="A 3D file from another node, such as Load 3D, which can upload one. It "
                    "replaces `file`.",
                ),
            ],
            outputs=[
                io.Mesh.Output("mesh", tooltip="Every object in the file, as one mesh with one texture.")
            ],
        )

    @classmethod
    def validate_inputs(cls, file: str) -> bool:
        """Any name is let through: `file` may be unused, or newer than the list."""
        return True

    @classmethod
    def fingerprint_inputs(cls, file: str = _NO_FILE, **_: Any) -> Any:
        try:
            return cls._path(file).stat().st_mtime_ns
        except (OSError, AvatarTexError):
            return None

    @classmethod
    def _path(cls, file: str) -> Path:
        return inside(folder_paths.get_input_directory(), file)

    @classmethod
    def execute(cls, file: str, model_3d: Types.File3D | None = None) -> io.NodeOutput:
        if model_3d is None and file == _NO_FILE:
            raise AvatarTexError(
                "Load Mesh has no file. Put one in ComfyUI's input folder, or connect `model_3d`."
            )
        if model_3d is None:
            surface = load_mesh(cls._path(file))
        elif model_3d.is_disk_backed:
            surface = load_mesh(str(model_3d.get_source()))
        else:
            surface = read_mesh(model_3d.get_bytes(), f"model.{model_3d.format}")
        return io.NodeOutput(to_host(surface))


class NicpFit(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "NICP Fit",
            "Wraps the template round any head mesh, at any scale or angle, and lines the portrait up with "
            "it.",
            inputs=[
                io.Mesh.Input(
                    "mesh", tooltip="A scan, a sculpt or a generated mesh. A batch gives a list of heads."
                ),
                FacesType.Input(
                    "face", optional=True, tooltip="The portrait's Find Face, to texture the head from."
                ),
                TemplateType.Input("template", optional=True, tooltip="Left open, the built-in head."),
                io.Combo.Input(
                    "landmarks",
                    list(LANDMARK_SOURCES),
                    tooltip="Where the mesh's features are found: on renders of it, or through the portrait "
                    "that it was made from. Auto tries renders first, unless the portrait has pins.",
                ),
                io.Boolean.Input(
                    "mesh_colours",
                    default=Options.mesh_colours,
                    tooltip="Adds the mesh's own colours as extra views, to fill what the portrait does "
                    "not show.",
                ),
                io.Boolean.Input(
                    "neutral",
                    default=True,
                    tooltip="Takes a clear expression, such as shut eyes, out of the shape. Off keeps the "
                    "mesh's.",
                ),
                io.String.Input(
                    "pins",
                    default="",
                    optional=True,
                    extra_dict={"widgetType": pin_editor.WIDGET},
                    tooltip="Run once, then drag any point that is out of place on the render of the mesh.",
                ),
            ],
            outputs=[
                HeadType.Output("head", is_output_list=True, tooltip="As from Fit Portrait."),
                io.Image.Output(
                    "searched", is_output_list=True, tooltip="The picture searched, with the landmarks found."
                ),
                io.String.Output("report", is_output_list=True, tooltip="How near the head is to the mesh."),
            ],
            hidden=[io.Hidden.unique_id],
            is_output_node=True,  # so that it can run alone, to place pins
        )

    @classmethod
    def execute(
        cls,
        mesh: Types.MESH,
        landmarks: str,
        mesh_colours: bool,
        neutral: bool,
        face: tuple[Face, ...] = (),
        template: Template | None = None,
        pins: str = "",
    ) -> io.NodeOutput:
        def is_render(picture: Tensor | None) -> TypeGuard[Tensor]:
            """The portrait's pins are placed in Find Face."""
            return picture is not None and not (face and picture.equal(face[0].image.cpu()))

        models, placed = face_models(), parse_pins(pins)
        count, progress = len(mesh.vertices), progress_bar()
        heads, pictures, shown = [], [], []
        for number in range(count):
            try:
                head, searched = fit_mesh(
                    from_host(mesh, number),
                    template or builtin_template(),
                    models,
                    face,
                    landmarks,
                    mesh_colours,
                    neutral,
                    placed,
                    share(progress, number / count, (number + 1) / count),
                )
            except AvatarTexError as error:
                if isinstance(error, NoHeadError) and is_render(error.picture):
                    shown.append(pin_editor.describe(error.picture, None, placed))
                    pin_editor.send(cls.hidden.unique_id, shown)
                raise AvatarTexError(f"In mesh {number + 1}: {error}" if count > 1 else error) from error
            heads.append(head)
            pictures.append(_with_landmarks(searched)[None])
            if is_render(searched.image):
                shown.append(pin_editor.describe(searched.image, searched, placed))
        reports = ["\n".join(f"{name}: {value:g}" for name, value in head.report.items()) for head in heads]
        return output(heads, pictures, reports, ui={pin_editor.KEY: shown} if shown else None)


def _with_landmarks(face: Face) -> Tensor:
    """The face's window [h,w,3], with a dot at each landmark."""
    left, top, right, bottom = face.window
    scale = _SEARCHED_SIZE / max(right - left, bottom - top)
    picture = resize(
        face.image[top:bottom, left:right], (round((bottom - top) * scale), round((right - left) * scale))
    ).cpu()
    column, row = ((face.landmarks.cpu() - torch.tensor([left, top])) * scale).long().unbind(1)
    dots = torch.zeros(picture.shape[:2])
    dots[row.clamp(0, len(dots) - 1), column.clamp(0, dots.shape[1] - 1)] = 1
    return picture.lerp(torch.tensor([0.1, 1, 0.3]), dilate(dots, 1)[..., None])


NODES = [LoadMesh, NicpFit]
