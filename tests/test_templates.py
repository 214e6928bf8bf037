"""Template files, preparing a user's head as a template, and moving textures between templates."""

import io
import json
import random
import zipfile
from dataclasses import fields, replace
from functools import cache

import numpy as np
import pytest
import torch
import trimesh

import avatartex
from avatartex.cli.main import main
from avatartex.core.errors import AvatarTexError
from avatartex.core.formats.polygons import load_polygons
from avatartex.core.formats.template import builtin_template, load_template, save_template
from avatartex.core.geometry.expression import expression_offsets
from avatartex.core.geometry.similarity import similarity
from avatartex.core.geometry.template import Anchors
from avatartex.core.head import Head
from avatartex.core.pipeline.templates import choose_template
from avatartex.core.pixels import sample
from avatartex.core.texture.atlas import atlas
from avatartex.core.texture.transfer import transfer_texture
from avatartex.tests.test_expressions import check_closes

SOURCES = {"hifi3d": "HIFI3D.obj", "ict": "generic_neutral_mesh.obj"}
# The nose's tip, the eyes' corners, the mouth's corners and the lips' middles: in dlib's numbering, and ours.
DLIB, OURS = [30, 36, 39, 42, 45, 48, 54, 51, 57], [4, 33, 133, 362, 263, 61, 291, 0, 17]
BOTH = pytest.mark.parametrize("name", SOURCES)


@pytest.fixture(scope="module")
def prepared(data, models, tmp_path_factory):
    """By name: the user's mesh, the template that the command makes of it, and its file."""
    folder = tmp_path_factory.mktemp("templates")

    @cache
    def prepare(name):
        source, path = data / "templates" / name / SOURCES[name], folder / f"{name}.npz"
        assert main(["template", str(source), "-o", str(path), "--models", str(models)]) == 0
        assert path.with_suffix(".check.png").is_file()
        return load_polygons(source), load_template(path), path

    return prepare


def published_landmarks(data, name, mesh):
    """The 68 points that the template's authors placed."""
    if name == "ict":
        listed = json.loads((data / "templates" / name / "vertex_indices.json").read_text())
        corners = torch.tensor(listed["idx_to_landmark_verts"])[:, None].expand(-1, 3)
        return Anchors(corners, torch.full((68, 3), 1 / 3))
    rows = torch.tensor(json.loads((data / "templates" / name / "HIFI3D.txt").read_text()))[:68]
    weights = torch.cat([rows[:, 1:], 1 - rows[:, 1:].sum(1, keepdim=True)], 1)
    return Anchors(mesh.triangles(mesh.piece >= 0)[rows[:, 0].long()], weights)


@BOTH
def test_a_prepared_head_keeps_its_mesh_and_learns_its_features(prepared, data, name):
    mesh, template, _ = prepared(name)
    own = template.vertices[: len(mesh.vertices)]
    assert (similarity(mesh.vertices, own, torch.ones(len(own)))(mesh.vertices) - own).abs().max() < 1e-5
    assert template.polygons[: len(mesh.polygons)].equal(mesh.polygons)
    if name == "hifi3d":  # ICT's skin lies in two UDIM tiles, which are packed into one
        assert template.uvs[: len(mesh.polygons)].equal(mesh.uvs)
    assert (template.layout == builtin_template().layout) == (name == "hifi3d")

    theirs = published_landmarks(data, name, mesh)[DLIB].on(template.vertices)
    assert (template.landmarks[OURS].on(template.vertices) - theirs).norm(dim=1).mean() < 0.003
    skin, mirror = template.vertices_of("skin"), template.mirror
    assert (mirror[mirror] == torch.arange(len(mirror)))[skin].float().mean() > 0.99
    assert (template.vertices[mirror] * torch.tensor([-1, 1, 1]) - template.vertices)[
        skin
    ].abs().mean() < 5e-4


def test_carried_expressions_move_as_icts_own_do(prepared, data):
    _, template, _ = prepared("ict")
    shapes, face = np.load(data / "templates" / "ict" / "deltas_f16.npz"), template.regions["face"] > 0.5
    theirs = dict(
        zip(shapes["expression_names"], torch.from_numpy(shapes["expression"]).float(), strict=True)
    )
    ours = dict(
        zip(template.expression_names, expression_offsets(Head(template, template.vertices)), strict=True)
    )
    assert len(ours) == 52
    for name in ("jawOpen", "jawLeft", "eyeBlinkLeft", "mouthSmileRight"):
        other = theirs[name] if name in theirs else theirs[name.replace("Left", "_L").replace("Right", "_R")]
        assert torch.cosine_similarity(ours[name][face].flatten(), other[face].flatten(), 0) > 0.7, name


@BOTH
def test_a_head_on_a_prepared_template_closes_and_exports_the_same_mesh(
    prepared, models, portrait, name, tmp_path
):
    _, template, path = prepared(name)
    made = avatartex.reconstruct(
        portrait, template=path, size=128, formats="obj", models=models, device="cpu"
    )
    assert len(made.asset.morphs) == 52
    check_closes(made.head, "full")
    saved = load_polygons(made.save(tmp_path / "out") / "head.obj")
    assert saved.polygons.unique(dim=0).equal(template.polygons.unique(dim=0))


def test_a_transferred_texture_lies_on_the_published_landmarks(prepared, data):
    (hifi, source, _), (ict, target, _) = prepared("hifi3d"), prepared("ict")

    def at_landmarks(texture, template, name, mesh):
        layout = atlas(template, len(texture))
        uvs = torch.zeros(len(template.vertices), 2).index_put((layout.triangles,), layout.uvs)
        return sample(texture, published_landmarks(data, name, mesh)[DLIB].on(uvs))

    chart = atlas(source, 512)
    places = chart.pad(chart.bake(source.vertices) * 2 + 0.5)  # each texel says where it came from
    moved, found = transfer_texture(places[None], source, target, 512)
    miss = at_landmarks(moved[0], target, "ict", ict) - at_landmarks(places, source, "hifi3d", hifi)
    assert miss.norm(dim=1).mean() / 2 < 0.003
    assert found[atlas(target, 512).covered].mean() > 0.7


def test_templates_are_found_by_name_and_a_ball_is_none(models, tmp_path):
    save_template(replace(small(), name="mine"), tmp_path / "templates" / "Mine.npz")
    assert choose_template("mine", tmp_path).name == "mine"
    with pytest.raises(AvatarTexError, match="Known: builtin, Mine"):
        choose_template("yours", tmp_path)
    trimesh.creation.icosphere(1).export(tmp_path / "ball.obj")
    with pytest.raises(AvatarTexError, match="without UVs"):
        choose_template(str(tmp_path / "ball.obj"), models)


def small():
    """The built-in template on the 478 vertices nearest its landmarks, which is quick to save."""
    whole = builtin_template()
    kept, own = whole.landmarks.corners[:, 0], torch.arange(478)
    return replace(
        whole,
        vertices=whole.vertices[kept],
        polygons=torch.tensor([[0, 1, 2, 3], [3, 2, 4, -1]]),
        uvs=whole.uvs[:2],
        parts=torch.tensor([0, 8]),
        landmarks=Anchors(own[:, None].expand(-1, 3), whole.landmarks.weights),
        regions={name: values[kept] for name, values in whole.regions.items()},
        joints={name: values[kept] for name, values in whole.joints.items()},
        mirror=own.flip(0),
        identity=whole.identity[:2, kept],
        expressions=whole.expressions[:1, kept],
        expression_names=("口 <b>",),
    )


def test_a_template_file_holds_every_field(tmp_path):
    save_template(saved := small(), tmp_path / "a.npz")
    loaded = load_template(tmp_path / "a.npz")
    for field in fields(saved):
        before, after = getattr(saved, field.name), getattr(loaded, field.name)
        if isinstance(before, str | tuple):
            assert before == after
        else:
            pair = (vars(each) if isinstance(each, Anchors) else each for each in (before, after))
            torch.testing.assert_close(*pair, atol=1e-6, rtol=0)


def rewritten(tmp_path, change):
    save_template(small(), path := tmp_path / "a.npz")
    arrays = dict(np.load(path))
    np.savez(path, **arrays | change(arrays))
    return path


def header(**changes):
    return lambda arrays: {"header": json.dumps(json.loads(str(arrays["header"])) | changes)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (header(version=2), "version 2"),
        (header(regions=list("abcdefg")), "lacks the regions"),
        (header(joints=list("abcd")), "lacks the joints"),
        (lambda a: {"vertices": a["vertices"] * np.nan}, "vertices should be"),
        (lambda a: {"vertices": a["vertices"] * 1000}, "life-size"),
        (lambda a: {"parts": a["parts"] * 0 + 3}, "skin"),
        (lambda a: {"polygons": a["polygons"] + 999}, "out of range"),
        (lambda a: {"mirror": a["mirror"][1:]}, "mirror should be"),
        (lambda a: {"uvs": np.array([print], object)}, "pickle"),
    ],
)
def test_a_wrong_template_file_is_refused_with_its_cause(tmp_path, change, message):
    with pytest.raises(AvatarTexError, match=message):
        load_template(rewritten(tmp_path, change))


def test_a_mangled_template_file_is_read_or_refused(tmp_path):
    path, dice, refused = rewritten(tmp_path, lambda arrays: {}), random.Random(0), 0
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for _ in range(300):
        name, stream = dice.choice([*members]), io.BytesIO()
        damaged = bytearray(members[name])
        damaged[dice.randrange(min(len(damaged), dice.choice([128, 10**6])))] = dice.randrange(256)
        with zipfile.ZipFile(stream, "w") as archive:  # with right checksums, so that the arrays are parsed
            for each, content in (members | {name: damaged}).items():
                archive.writestr(each, content)
        path.write_bytes(stream.getvalue()[: dice.choice([None] * 9 + [dice.randrange(20_000)])])
        try:
            template = load_template(path)
        except AvatarTexError:
            refused += 1
        else:
            assert template.vertices[template.triangles].isfinite().all()
    assert 100 < refused < 300
