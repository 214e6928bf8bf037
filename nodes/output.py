"""Save Head and Render Head."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import folder_paths
import torch
from comfy.cli_args import args
from comfy_api.latest import Types, io
from torch import Tensor

from ..core.asset.assemble import assemble
from ..core.asset.asset import Asset
from ..core.asset.export import asset_files, single_mesh
from ..core.asset.finish import EXPRESSIONS, FORMATS, MATERIALS, MESHES, Finish
from ..core.asset.poses import blended, parse_poses
from ..core.asset.render import BACKGROUND, Light, on_background, preview, render_frames, turntable
from ..core.errors import AvatarTexError
from ..core.formats.files import atomic_folder
from ..core.formats.images import png_bytes
from ..core.head import Head
from ..core.progress import Progress, share
from ..core.render.camera import Camera
from .sockets import HeadType, inside, output, progress_bar, schema, square_textures, to_device

_PREVIEW = "preview.png"
_MAX_RENDERED_PIXELS = 300_000_000  # about 5 GB of pictures and masks


def _head_inputs() -> list[Any]:
    return [
        HeadType.Input("head", tooltip="The fitted head."),
        io.Image.Input("texture", tooltip="Its finished texture: one square picture."),
    ]


def _finish_inputs() -> list[Any]:
    return [
        io.Combo.Input(
            "expression",
            options=list(EXPRESSIONS),
            tooltip="Neutral is the one to animate. Keep bakes in the portrait's expression and gaze.",
        ),
        io.Combo.Input(
            "material",
            options=list(MATERIALS),
            tooltip="Lit has normal and roughness maps. Unlit suits flat art. Auto is unlit for anime.",
        ),
        io.Combo.Input(
            "mesh",
            options=list(MESHES),
            tooltip="Light has about a quarter of the vertices, with the same texture and expressions.",
        ),
    ]


def _assembled(head: Head, texture: Tensor, finish: Finish, progress: Progress) -> Asset:
    if len(texture) != 1:
        raise AvatarTexError(
            f"A head takes one texture, but {len(texture)} arrived. "
            "Merge the views with TexHub Inpaint, or pick one with Image From Batch."
        )
    return assemble(to_device(head), square_textures(texture)[0], finish, progress)


class SaveHead(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "Save Head",
            "Saves the head with its eyes, teeth, materials, expressions and skeleton, as GLB or OBJ.",
            inputs=[
                *_head_inputs(),
                io.String.Input(
                    "filename_prefix",
                    default="avatartex/head",
                    tooltip="Each run makes a new numbered folder of this name in the output folder.",
                ),
                io.Combo.Input(
                    "formats",
                    options=[*FORMATS, ",".join(FORMATS)],
                    tooltip="GLB is one file with everything. OBJ keeps the quads, but cannot be animated.",
                ),
                *_finish_inputs(),
            ],
            outputs=[
                io.Mesh.Output(display_name="mesh", tooltip="The head with all its colours in one picture."),
                io.File3DGLB.Output(display_name="model_3d", tooltip="The GLB, for Preview 3D."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(  # type: ignore[override]
        cls, head: Head, texture: Tensor, filename_prefix: str, formats: str, **finish: str
    ) -> io.NodeOutput:
        from ..core.formats.gltf import encode_glb  # its library is not one of ComfyUI's own

        progress = progress_bar()
        asset = _assembled(head, texture, Finish(**finish), share(progress, 0, 0.5))
        files = asset_files(asset, formats.split(",")) | {_PREVIEW: png_bytes(preview(asset))}
        progress(0.9)
        root = Path(folder_paths.get_output_directory()).resolve()
        folder = _new_folder(root, filename_prefix, texture.shape[1])
        with atomic_folder(folder) as partial:
            for name, data in files.items():
                (partial / name).write_bytes(data)

        # Without API nodes the editor forbids the blob: addresses that its viewer gives a GLB's pictures.
        blocked = args.disable_api_nodes
        glb = files["head.glb"] if "head.glb" in files and not blocked else encode_glb(asset, blocked)
        points, triangles, uvs, atlas = (values[None].cpu() for values in single_mesh(asset))
        mesh = Types.MESH(
            vertices=points, faces=triangles, uvs=uvs, texture=atlas, unlit=asset.materials["skin"].unlit
        )
        subfolder = folder.relative_to(root).as_posix()
        saved = {name: {"filename": name, "subfolder": subfolder, "type": "output"} for name in files}
        ui = {"images": [saved.pop(_PREVIEW)], "files": list(saved.values())}
        return output(mesh, Types.File3D(BytesIO(glb), "glb"), ui=ui)


def _new_folder(root: Path, prefix: str, size: int) -> Path:
    """The next unused PREFIX_00001_, numbered as the host numbers its pictures."""
    inside(root, prefix)
    try:
        parent, name, counter, _, _ = folder_paths.get_save_image_path(
            prefix or "head", str(root), size, size
        )
        while (folder := Path(parent, f"{name}_{counter:05}_")).exists():
            counter += 1
    except OSError as error:
        raise AvatarTexError(
            f"Cannot save under {prefix!r}: {error.strerror}. Choose another prefix."
        ) from error
    return inside(root, str(folder))


class RenderHead(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        def degrees(name: str, default: float, limit: int, tooltip: str) -> Any:
            return io.Float.Input(name, default=default, min=-limit, max=limit, step=1, tooltip=tooltip)

        return schema(
            "Render Head",
            "Draws the head as Save Head exports it: one picture, a turntable or a changing expression.",
            inputs=[
                *_head_inputs(),
                io.Int.Input(
                    "size", default=512, min=64, max=4096, step=8, tooltip="The longer side in pixels."
                ),
                io.Combo.Input(
                    "camera",
                    options=["orbit", "portrait"],
                    tooltip="Orbit uses the angles below. Portrait lays the head over the first picture.",
                ),
                degrees("yaw", 0, 180, "Where the camera starts: 90 sees the head's left side."),
                degrees("pitch", 0, 89, "How far the camera is above the head."),
                io.Int.Input(
                    "frames", default=1, min=1, max=1000, tooltip="More than one makes a video's batch."
                ),
                degrees("turn", 360, 720, "How far the camera circles over the frames. 0 holds it still."),
                io.String.Input(
                    "weights",
                    default="",
                    multiline=True,
                    tooltip="Such as jawOpen=0.4, mouthSmile=1. Put -> between poses to animate.",
                ),
                io.Float.Input(
                    "light",
                    default=Light.strength,
                    min=0,
                    max=1,
                    step=0.05,
                    tooltip="The lamp's share of the light. 0 shows the texture's own colours.",
                ),
                degrees("light_yaw", Light.yaw, 180, "How far the lamp is to the right of the camera."),
                degrees("light_pitch", Light.pitch, 90, "How far the lamp is above the camera."),
                io.String.Input(
                    "background", default=BACKGROUND, tooltip="A colour, such as #ffffff or black."
                ),
                *_finish_inputs(),
            ],
            outputs=[
                io.Image.Output(display_name="images", tooltip="One picture for each frame."),
                io.Mask.Output(display_name="masks", tooltip="1 on the head and 0 on the background."),
            ],
        )

    @classmethod
    def execute(  # type: ignore[override]
        cls,
        head: Head,
        texture: Tensor,
        size: int,
        camera: str,
        yaw: float,
        pitch: float,
        frames: int,
        turn: float,
        weights: str,
        light: float,
        light_yaw: float,
        light_pitch: float,
        background: str,
        **finish: str,
    ) -> io.NodeOutput:
        if frames * size**2 > _MAX_RENDERED_PIXELS:
            raise AvatarTexError(f"{frames} frames of {size} px would not fit in memory. Lower either one.")
        poses = blended(parse_poses(weights, head.template.expression_names), frames)
        progress = progress_bar()
        asset = _assembled(head, texture, Finish(**finish), share(progress, 0, 0.1))
        cameras = (
            turntable(asset, size, frames, yaw, pitch, turn)
            if camera == "orbit"
            else [_portrait(asset, size)] * frames
        )
        images = torch.empty(frames, *cameras[0].size, 3)
        masks = torch.empty(images.shape[:3])
        lamp = Light(light, light_yaw, light_pitch)
        for frame, picture in enumerate(render_frames(asset, cameras, poses, lamp, share(progress, 0.1, 1))):
            images[frame], masks[frame] = on_background(picture, background), picture[..., 3]
        return output(images, masks)


def _portrait(asset: Asset, size: int) -> Camera:
    if asset.camera is None:
        raise AvatarTexError("This head was not seen in a portrait. Set the camera to orbit.")
    height, width = (max(round(side * size / max(asset.camera.size)), 1) for side in asset.camera.size)
    return replace(asset.camera, size=(height, width))


NODES = [SaveHead, RenderHead]
