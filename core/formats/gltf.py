"""Writing a finished head as binary glTF 2.0."""

import base64
import math
from typing import Any

import numpy as np
import pygltflib as gltf
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from ..asset.asset import Asset, Map, Material, Morph, Surface
from ..render.camera import Camera

_COMPONENTS = {
    "uint8": gltf.UNSIGNED_BYTE,
    "uint16": gltf.UNSIGNED_SHORT,
    "uint32": gltf.UNSIGNED_INT,
    "float32": gltf.FLOAT,
}
_TYPES = {1: gltf.SCALAR, 2: gltf.VEC2, 3: gltf.VEC3, 4: gltf.VEC4, 16: gltf.MAT4}
_UNLIT = "KHR_materials_unlit"


def encode_glb(asset: Asset, data_uris: bool = False) -> bytes:
    """One mesh with a primitive for each material, its skeleton, and the root camera `portrait`.

    `data_uris` embeds the pictures as text, for viewers on pages that forbid `blob:` addresses.
    """
    writer = _Writer(data_uris)
    document = writer.document
    mesh = gltf.Mesh(name="head", primitives=[writer.primitive(asset, name) for name in asset.surfaces])
    if asset.morphs:
        mesh.weights, mesh.extras = [0.0] * len(asset.morphs), {"targetNames": list(asset.morphs)}
    document.meshes.append(mesh)
    roots = [writer.node(name="avatar", mesh=0, skin=0 if asset.bones else None)]
    if asset.bones:
        roots.append(writer.skeleton(asset))
    if asset.camera is not None:
        roots.append(writer.camera(asset.camera))
    document.scene, document.scenes = 0, [gltf.Scene(nodes=roots)]
    document.buffers = [gltf.Buffer(byteLength=len(writer.blob))]
    document.set_binary_blob(writer.blob)
    return b"".join(document.save_to_bytes())


class _Writer:
    """Each method adds one thing to the document, and most return its index."""

    def __init__(self, data_uris: bool) -> None:
        self.document = gltf.GLTF2(asset=gltf.Asset(generator="AvatarTex"))
        sampler = gltf.Sampler(
            magFilter=gltf.LINEAR,
            minFilter=gltf.LINEAR_MIPMAP_LINEAR,
            wrapS=gltf.CLAMP_TO_EDGE,
            wrapT=gltf.CLAMP_TO_EDGE,
        )
        self.document.samplers.append(sampler)
        self.blob = bytearray()
        self.data_uris = data_uris

    def primitive(self, asset: Asset, name: str) -> gltf.Primitive:
        surface, material = asset.surfaces[name], asset.materials[name]
        attributes = gltf.Attributes(
            POSITION=self.accessor(_array(asset.vertices[surface.vertex]), bounded=True),
            NORMAL=self.accessor(_array(asset.normals[surface.vertex])),
            TEXCOORD_0=self.accessor(_array(surface.uvs)),
        )
        if material.normal is not None:
            attributes.TANGENT = self.accessor(_array(asset.tangents))
        if asset.bones:
            weights = torch.stack([bone.weights[surface.vertex] for bone in asset.bones], 1)
            weights, joints = torch.nn.functional.pad(weights, (0, 4)).topk(4)
            levels = _array((weights * 255).round()).astype(np.uint8)
            levels[:, 0] = 255 - levels[:, 1:].sum(1)
            attributes.JOINTS_0 = self.accessor((_array(joints) * (levels > 0)).astype(np.uint8))
            attributes.WEIGHTS_0 = self.accessor(levels)
            self.document.accessors[attributes.WEIGHTS_0].normalized = True
        indices = _indices(_array(surface.triangles), len(surface.vertex)).reshape(-1, 1)
        return gltf.Primitive(
            attributes=attributes,
            indices=self.accessor(indices, gltf.ELEMENT_ARRAY_BUFFER),
            material=self.material(material),
            targets=self.targets(surface, list(asset.morphs.values()), len(asset.vertices)),
        )

    def targets(self, surface: Surface, morphs: list[Morph], vertex_count: int) -> list[dict[str, int]]:
        vertex = _array(surface.vertex)
        still = self.sparse(len(vertex), np.zeros(1), np.zeros((1, 3), np.float32)) if morphs else 0
        targets = []
        for morph in morphs:
            row = np.full(vertex_count, -1)
            row[_array(morph.vertex)] = np.arange(len(morph.vertex))
            points = np.flatnonzero(row[vertex] >= 0)
            target = {}
            for name, changes in (("POSITION", morph.offsets), ("NORMAL", morph.normals)):
                values = _array(changes)[row[vertex[points]]]
                used = np.abs(values) @ np.ones(3, np.float32) > 0
                target[name] = self.sparse(len(vertex), points[used], values[used]) if used.any() else still
            targets.append(target)
        return targets

    def sparse(self, count: int, points: np.ndarray, values: np.ndarray) -> int:
        """Zeros but for `values` [M,3] at `points` [M]: an expression moves only part of the head."""
        points = _indices(points, count)
        indices = gltf.AccessorSparseIndices(
            bufferView=self.view(points.tobytes()), componentType=_COMPONENTS[points.dtype.name]
        )
        stored = gltf.AccessorSparseValues(bufferView=self.view(values.tobytes()))
        accessor = gltf.Accessor(componentType=gltf.FLOAT, count=count, type=gltf.VEC3, byteOffset=None)
        accessor.sparse = gltf.Sparse(count=len(points), indices=indices, values=stored)
        accessor.min, accessor.max = _bounds(
            values if len(points) == count else np.vstack([values, [0, 0, 0]])
        )
        return _append(self.document.accessors, accessor)

    def material(self, material: Material) -> int:
        surface = gltf.PbrMetallicRoughness(
            baseColorTexture=gltf.TextureInfo(index=self.texture(material.colour)), metallicFactor=0.0
        )
        if isinstance(material.roughness, Map):
            surface.metallicRoughnessTexture = gltf.TextureInfo(index=self.texture(material.roughness))
        else:
            surface.roughnessFactor = material.roughness
        entry = gltf.Material(name=material.name, pbrMetallicRoughness=surface)
        if material.normal is not None:
            entry.normalTexture = gltf.NormalMaterialTexture(index=self.texture(material.normal))
        if material.unlit:
            entry.extensions, self.document.extensionsUsed = {_UNLIT: {}}, [_UNLIT]
        return _append(self.document.materials, entry)

    def texture(self, picture: Map) -> int:
        image = gltf.Image(name=picture.name, mimeType="image/png")
        if self.data_uris:
            image.uri = "data:image/png;base64," + base64.b64encode(picture.png).decode()
        else:
            image.bufferView = self.view(picture.png)
        texture = gltf.Texture(sampler=0, source=_append(self.document.images, image))
        return _append(self.document.textures, texture)

    def skeleton(self, asset: Asset) -> int:
        """Returns a root node that holds the bones, which importers turn into the armature."""
        root = self.node(name="skeleton")
        nodes: dict[str | None, int] = {None: root}
        places: dict[str | None, Any] = {None: 0}
        unbind = np.tile(np.eye(4, dtype=np.float32), (len(asset.bones), 1, 1))
        for bone, matrix in zip(asset.bones, unbind, strict=True):
            places[bone.name] = _array(bone.position)
            matrix[3, :3] = -places[bone.name]  # column-major
            offset = places[bone.name] - places[bone.parent]
            nodes[bone.name] = self.node(name=bone.name, translation=offset.tolist())
            self.document.nodes[nodes[bone.parent]].children.append(nodes[bone.name])
        joints = [nodes[bone.name] for bone in asset.bones]
        matrices = self.accessor(unbind.reshape(-1, 16), None)
        self.document.skins.append(gltf.Skin(name="skeleton", joints=joints, inverseBindMatrices=matrices))
        return root

    def camera(self, camera: Camera) -> int:
        aspect, distance = camera.size[1] / camera.size[0], float(camera.position.norm())
        near, far, half = distance / 20, distance * 2 + 10, float(camera.half_height)
        if camera.perspective:
            lens = gltf.Perspective(aspectRatio=aspect, yfov=2 * math.atan(half), znear=near, zfar=far)
            entry = gltf.Camera(name="portrait", type="perspective", perspective=lens)
        else:
            box = gltf.Orthographic(xmag=half * aspect, ymag=half, znear=near, zfar=far)
            entry = gltf.Camera(name="portrait", type="orthographic", orthographic=box)
        return self.node(
            name="portrait",
            camera=_append(self.document.cameras, entry),
            rotation=Rotation.from_matrix(_array(camera.rotation.T)).as_quat().tolist(),
            translation=camera.position.tolist(),
        )

    def node(self, **fields: Any) -> int:
        return _append(self.document.nodes, gltf.Node(**fields))

    def accessor(
        self, values: np.ndarray, target: int | None = gltf.ARRAY_BUFFER, bounded: bool = False
    ) -> int:
        accessor = gltf.Accessor(
            bufferView=self.view(values.tobytes(), target),
            componentType=_COMPONENTS[values.dtype.name],
            count=len(values),
            type=_TYPES[values.shape[1]],
        )
        if bounded:
            accessor.min, accessor.max = _bounds(values)
        return _append(self.document.accessors, accessor)

    def view(self, data: bytes, target: int | None = None) -> int:
        view = gltf.BufferView(buffer=0, byteOffset=len(self.blob), byteLength=len(data), target=target)
        self.blob += data  # the library aligns the views when it saves
        return _append(self.document.bufferViews, view)


def _append(items: list[Any], item: Any) -> int:
    items.append(item)
    return len(items) - 1


def _array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().numpy()


def _indices(values: np.ndarray, count: int) -> np.ndarray:
    return values.astype(np.uint16 if count < 0xFFFF else np.uint32)


def _bounds(values: np.ndarray) -> tuple[list[float], list[float]]:
    columns = np.ascontiguousarray(values.T)
    return columns.min(1).tolist(), columns.max(1).tolist()
