"""The finished head, read back from its files by trimesh and by plain glTF decoding."""

import io
from dataclasses import replace

import numpy as np
import pygltflib
import pytest
import torch
import trimesh
from PIL import Image
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from avatartex.core.asset.assemble import assemble
from avatartex.core.asset.export import asset_files, single_mesh
from avatartex.core.asset.finish import Finish
from avatartex.core.asset.render import Light, framing, render_asset, turntable
from avatartex.core.asset.skin import normal_map
from avatartex.core.errors import AvatarTexError
from avatartex.core.face import numbering
from avatartex.core.pixels import blur, pixel_centres, sample
from avatartex.core.render.camera import Camera
from avatartex.core.texture.atlas import atlas
from avatartex.tests.made_heads import face_camera, grainy_skin, person, seen_in

BLUE, GREEN, WHITE = torch.tensor([[0.2, 0.4, 0.7], [0.3, 0.55, 0.25], [0.9, 0.88, 0.86]])


def with_eyes(look=(0.0, 0.0), expression=None, stylized=0.0):
    """A head in a picture of a blue right iris and a green left one, moved by `look` pixels."""
    camera = face_camera((900, 800), yaw=8)
    head = seen_in(person(0, 0), camera, WHITE.repeat(900, 800, 1), look, expression, stylized)
    face = head.views[0].face
    for side, colour in (("right", BLUE), ("left", GREEN)):
        iris = face.landmarks[numbering.IRIS[side]]
        radius = (pixel_centres(camera.size) - iris[0]).norm(dim=-1) / (iris[1] - iris[0]).norm()
        face.image[radius < 1], face.image[radius < 0.3] = colour, 0
    return head


def colourful(size):
    return (
        0.5 + 6 * blur(torch.randn(size, size, 3, generator=torch.Generator().manual_seed(0)), size / 64)
    ).clamp(0, 1)


@pytest.fixture(scope="module")
def head():
    return with_eyes()


@pytest.fixture(scope="module")
def asset(head):
    return assemble(head, colourful(256))


@pytest.fixture(scope="module")
def glb(asset):
    return asset_files(asset, ["glb"])["head.glb"]


def decoded(document, index):
    def stored(view, component):
        view, kind = document.bufferViews[view], {5121: "u1", 5123: "u2", 5125: "u4", 5126: "f4"}[component]
        return np.frombuffer(document.binary_blob()[view.byteOffset :][: view.byteLength], kind)

    accessor = document.accessors[index]
    if not (sparse := accessor.sparse):
        return stored(accessor.bufferView, accessor.componentType).reshape(accessor.count, -1)
    values = np.zeros((accessor.count, 3))
    values[stored(sparse.indices.bufferView, sparse.indices.componentType)] = stored(
        sparse.values.bufferView, 5126
    ).reshape(-1, 3)
    return values


def ray_cast(parts, camera):
    """The colours [H,W,3] of textured trimesh `parts` through `camera`; NaN where there is nothing."""
    xy = (pixel_centres(camera.size).view(-1, 2) - torch.tensor(camera.size[::-1]) / 2) / camera.focal
    rays = (torch.stack([xy[:, 0], -xy[:, 1], -torch.ones(len(xy))], 1) @ camera.rotation).numpy()
    origins = np.tile(camera.position.numpy(), (len(rays), 1))
    colours, nearest = np.full(rays.shape, np.nan), np.full(len(rays), np.inf)
    for part in parts:
        face, ray, point = part.ray.intersects_id(origins, rays, multiple_hits=False, return_locations=True)
        weights = trimesh.triangles.points_to_barycentric(part.triangles[face], point)
        u, v = (part.visual.uv[part.faces[face]] * weights[..., None]).sum(1).T
        material = part.visual.material
        image = np.asarray(getattr(material, "baseColorTexture", None) or material.image) / 255
        at = [(1 - v) * len(image) - 0.5, u * image.shape[1] - 0.5]
        found = np.stack([map_coordinates(image[..., k], at, order=1, mode="nearest") for k in range(3)], 1)
        distance = np.linalg.norm(point - origins[0], axis=1)
        nearer = distance < nearest[ray]
        colours[ray[nearer]], nearest[ray[nearer]] = found[nearer], distance[nearer]
    return torch.tensor(colours).float().view(*camera.size, 3)


def check_looks_like(asset, parts, weights=None):
    camera = Camera.orbit(torch.tensor([0, 0, 0.09]), 0.08, (120, 120), 20)
    ours = render_asset(asset, camera, weights, Light(0))
    theirs = ray_cast(parts, replace(camera, size=(240, 240))).view(120, 2, 120, 2, 3).mean((1, 3))
    assert ((ours[..., 3] == 1) != theirs[..., 0].isfinite()).sum() <= 3
    assert (ours[..., :3] - theirs)[theirs.isfinite()].abs().quantile(0.998) < 0.02


def test_the_render_shows_what_the_glb_holds_with_its_morph_targets(asset, glb):
    document, weights = pygltflib.GLTF2.load_from_bytes(glb), {"jawOpen": 0.7, "eyeBlinkLeft": 0.5}
    names = document.meshes[0].extras["targetNames"]
    parts = {
        part.visual.material.name: part
        for part in trimesh.load_scene(io.BytesIO(glb), "glb", process=False).dump()
    }
    for primitive in document.meshes[0].primitives:
        part = parts[document.materials[primitive.material].name]
        for name, weight in weights.items():
            part.vertices += weight * decoded(document, primitive.targets[names.index(name)]["POSITION"])
    assert len(names) == 52
    assert not any(document.meshes[0].weights)
    check_looks_like(asset, parts.values(), weights)


def test_the_obj_looks_the_same_and_keeps_quads_and_vertex_order(asset, tmp_path):
    for name, content in asset_files(asset, ["obj"]).items():
        (tmp_path / name).write_bytes(content)
    rows = [line.split() for line in (tmp_path / "head.obj").read_text().splitlines()]
    assert {len(row) for row in rows if row[0] == "f"} == {5}
    assert np.allclose(np.array([row[1:] for row in rows if row[0] == "v"], float), asset.vertices, atol=1e-6)
    check_looks_like(asset, trimesh.load_scene(tmp_path / "head.obj", process=False).dump())


def test_the_single_mesh_looks_the_same(asset):
    points, triangles, uvs, picture = (values.numpy() for values in single_mesh(asset))
    image = Image.fromarray((picture * 255).round().astype(np.uint8))
    visual = trimesh.visual.TextureVisuals(uvs * [1, -1] + [0, 1], image=image)
    check_looks_like(asset, [trimesh.Trimesh(points, triangles, visual=visual, process=False)])


def test_the_portrait_camera_is_a_root_and_lays_the_head_over_the_picture(head, glb):
    document = pygltflib.GLTF2.load_from_bytes(glb)
    (node,) = (document.nodes[k] for k in document.scenes[0].nodes if document.nodes[k].name == "portrait")
    lens = document.cameras[node.camera].perspective
    marks = head.template.landmarks.on(head.vertices).numpy()
    x, y, z = Rotation.from_quat(node.rotation).inv().apply(marks - node.translation).T
    across = np.stack([x / lens.aspectRatio, -y], 1) / -z[:, None] / np.tan(lens.yfov / 2)
    assert np.allclose((across + 1) * [400, 450], head.views[0].face.landmarks, atol=0.02)


def test_normals_are_smooth_across_seams_and_tangents_follow_the_uvs(glb):
    document = pygltflib.GLTF2.load_from_bytes(glb)
    skin = document.meshes[0].primitives[0]
    points, normals, tangents, uvs = (
        decoded(document, getattr(skin.attributes, name))
        for name in ("POSITION", "NORMAL", "TANGENT", "TEXCOORD_0")
    )
    _, first, place = np.unique(points, axis=0, return_index=True, return_inverse=True)
    assert len(first) < len(points)
    assert np.array_equal(normals, normals[first][place])
    a, b = decoded(document, skin.indices).reshape(-1, 3).T[:2]
    step, (du, dv) = points[b] - points[a], (uvs[b] - uvs[a]).T
    up = np.cross(normals, tangents[:, :3]) * tangents[:, 3:]
    assert np.mean((step * tangents[a, :3]).sum(1) * du > 0, where=abs(du) > 3 * abs(dv)) > 0.97
    assert np.mean((step * up[a]).sum(1) * dv < 0, where=abs(dv) > 3 * abs(du)) > 0.97


def test_a_dark_spot_becomes_a_pit_with_green_up():
    texture = torch.full((512, 512, 3), 0.6)
    texture[100, 100] = 0.3
    pixels = normal_map(texture).pixels.int() - 128
    assert pixels[100, 99, 0] > 0 > pixels[100, 101, 0]
    assert pixels[101, 100, 1] > 0 > pixels[99, 100, 1]
    assert pixels[300, 300].tolist() == [0, 0, 127]


def test_islands_are_padded_and_the_input_is_left_alone(head):
    texture = torch.full((128, 128, 3), 0.6) * atlas(head.template, 128).covered[..., None]
    before, vertices = texture.clone(), head.vertices.clone()
    assert assemble(head, texture).materials["skin"].colour.pixels.unique().tolist() == [153]
    assert torch.equal(texture, before)
    assert torch.equal(head.vertices, vertices)


def test_the_eyes_turn_about_their_own_middles(head, asset):
    bones = {bone.name: bone for bone in asset.bones}
    assert torch.allclose(sum(bone.weights for bone in asset.bones), torch.ones(len(asset.vertices)))
    for name in ("eye_left", "eye_right"):
        assert torch.equal(bones[name].weights == 1, head.template.vertices_of(name))
        assert (asset.vertices[bones[name].weights == 1] - bones[name].position).norm(dim=1).std() < 3e-4
    assert bones["head"].weights[asset.vertices[:, 1].argmax()] == 1
    assert bones["neck"].weights[asset.vertices[:, 1].argmin()] == 1


def iris_colours(asset, head, shift=(0.0, 0.0)):
    """What the portrait's camera shows at each iris's middle and beside its pupil: [2,2,3]."""
    view = head.views[0]
    picture = render_asset(asset, view.camera, light=Light(0))[..., :3]
    irises = view.face.landmarks[list(numbering.IRIS.values()), :] + torch.tensor(shift)
    return sample(
        picture, irises[:, :1].lerp(irises[:, 1:2], torch.tensor([[0], [0.65]])) / torch.tensor([800, 900])
    )


def test_keep_follows_the_gaze_and_neutral_looks_ahead_with_the_portraits_irises():
    head = with_eyes(look=(12.0, 0.0))
    wanted = torch.stack([torch.stack([torch.zeros(3), colour]) for colour in (BLUE, GREEN)])
    texture = grainy_skin()
    assert (iris_colours(assemble(head, texture, Finish("keep")), head) - wanted).abs().max() < 0.04
    assert (iris_colours(assemble(head, texture), head, (-12.0, 0.0)) - wanted).abs().max() < 0.06


def test_shut_eyes_get_a_brown_iris_and_a_winking_one_the_others():
    def iris_beside_pupil(expression):
        eyes = assemble(with_eyes(expression=expression), grainy_skin()).materials["eyes"].colour.pixels / 255
        return eyes[64, 64 + 20], eyes[64, 64 + 128 + 20]

    for red, green, blue in iris_beside_pupil({"eyeBlinkLeft": 1, "eyeBlinkRight": 1}):
        assert 0.4 > red > green > blue
    assert all((colour - BLUE).abs().max() < 0.08 for colour in iris_beside_pupil({"eyeBlinkLeft": 1}))


def test_keep_bakes_the_expression_in():
    head = with_eyes(expression={"jawOpen": 0.5})
    kept, neutral = (assemble(head, grainy_skin(size=64), Finish(mode)) for mode in ("keep", "neutral"))
    skin = head.template.vertices_of("skin")
    assert (neutral.vertices - head.vertices)[skin].abs().max() < 0.0025
    assert (kept.vertices - neutral.morphed({"jawOpen": 0.5})[0])[skin].abs().max() < 0.003


def test_anime_is_unlit_and_ignores_the_lamp():
    asset = assemble(with_eyes(stylized=1), grainy_skin(size=64))
    document = pygltflib.GLTF2.load_from_bytes(asset_files(asset, ["glb"])["head.glb"])
    assert all("KHR_materials_unlit" in material.extensions for material in document.materials)
    camera = framing(asset, 64)
    assert torch.equal(
        render_asset(asset, camera, light=Light(1)), render_asset(asset, camera, light=Light(0))
    )


def test_the_lamp_lights_its_own_side_and_a_turntable_keeps_the_head_in_view(head):
    asset = assemble(head, grainy_skin(size=64))
    for camera in turntable(asset, 64, 4):
        picture = render_asset(asset, camera, light=Light(0.9, yaw=70, pitch=0))
        left, right = (half[..., 0].sum() / half[..., 3].sum() for half in picture.chunk(2, 1))
        assert right > left * 1.2
        assert picture[1:-1, 1:-1, 3].sum() == picture[..., 3].sum() > 64 * 64 * 0.25


def test_the_light_mesh_lies_on_the_full_one_with_its_uvs_and_expressions(head, asset):
    light = assemble(head, colourful(256), Finish(mesh="light"))
    assert 3500 < len(light.vertices) < 5000
    assert list(light.morphs) == list(asset.morphs)
    camera = Camera.orbit(torch.tensor([0, 0, 0.09]), 0.06, (100, 100), 10)
    full, coarse = (render_asset(each, camera, {"mouthSmile": 1}, Light(0)) for each in (asset, light))
    assert (full - coarse).abs().mean() < 0.01


def test_a_grainy_1024_px_head_is_under_8_mb(head):
    noise = 0.02 * torch.randn(1024, 1024, 3, generator=torch.Generator().manual_seed(0))
    assert len(asset_files(assemble(head, grainy_skin(size=1024) + noise), ["glb"])["head.glb"]) < 8e6


def test_bad_input_is_refused(head, asset):
    with pytest.raises(AvatarTexError, match="square"):
        assemble(head, torch.zeros(64, 80, 3))
    with pytest.raises(AvatarTexError, match="not numbers"):
        assemble(head, torch.full((64, 64, 3), torch.nan))
    with pytest.raises(AvatarTexError, match="neutral, keep"):
        Finish("smiling")
    with pytest.raises(AvatarTexError, match="glb, obj"):
        asset_files(asset, ["fbx"])
    shuffled = replace(
        head.template, polygons=head.template.polygons.roll(1, 1), uvs=head.template.uvs.roll(1, 1)
    )
    with pytest.raises(AvatarTexError, match="no light mesh"):
        assemble(replace(head, template=shuffled), grainy_skin(size=64), Finish(mesh="light"))
