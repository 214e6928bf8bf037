"""NICP Fit and Unique3D's reconstruction, against heads whose true shape is known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import KDTree

from avatartex.benchmarks import mesh_variants as variants
from avatartex.benchmarks import nicp
from avatartex.benchmarks.mesh_fit import face_error, upright
from avatartex.core.errors import AvatarTexError
from avatartex.core.face import numbering
from avatartex.core.face.find import find_face, load_face_models
from avatartex.core.formats.images import load_image
from avatartex.core.formats.meshes import load_mesh
from avatartex.core.formats.pins import PIN_LANDMARKS, PicturePins, fingerprint
from avatartex.core.formats.template import builtin_template
from avatartex.core.geometry import mesh_search
from avatartex.core.geometry.expression import posed
from avatartex.core.geometry.locate import NoHeadError, head_centre, locate_through
from avatartex.core.geometry.mesh_fit import fit_located, fit_mesh
from avatartex.core.geometry.mesh_search import locate_in_renders
from avatartex.core.geometry.remesh import remesh
from avatartex.core.geometry.similarity import similarity
from avatartex.core.geometry.surface import Surface, checked
from avatartex.core.pixels import pixel_centres
from avatartex.core.render.camera import Camera
from avatartex.core.render.surface import Drawing
from avatartex.core.texture.project import project
from avatartex.tests.made_heads import person
from avatartex.tests.test_expressions import check_closes

TEMPLATE = builtin_template()
FACE = TEMPLATE.regions["face"] > 0.5


@pytest.fixture(scope="module")
def networks(models):
    return load_face_models(models)


@pytest.fixture(scope="module")
def known(data, networks):
    return cache(lambda name: upright(load_mesh(next((data / "heads" / name).glob("head.[og]*"))), networks))


def fitted(mesh, networks, *moves):
    """The head, and its vertices on the mesh as that was before the `moves`."""
    located = locate_in_renders(checked(mesh), TEMPLATE, networks)
    head, wrapped, _ = fit_located(located, TEMPLATE, True)
    for move in (located.placement, *reversed(moves)):
        wrapped = move.inverse()(wrapped)
    return head, wrapped


def error_of(wrapped, truth):
    return face_error(Surface(wrapped, TEMPLATE.triangles), truth, wrapped)


def as_surface(mesh):
    return Surface(torch.tensor(mesh.vertices).float(), torch.tensor(mesh.faces))


@pytest.mark.parametrize("hard", [False, True])
def test_the_solver_recovers_a_known_deformation(hard):
    case = nicp.problem(*nicp.builtin_pair(), hard=hard)
    before, after = (nicp.scores(case, v) for v in (case.source.vertices, nicp.ours(case, nicp.set_up(case))))
    assert after["surface_mm"] < 0.5 and after["correspondence_mm"] < before["correspondence_mm"] / 3


def test_bare_clay_at_any_angle_gets_each_feature_in_its_true_place(networks):
    truth = person(2).vertices
    mesh, move = variants.turned(variants.double_walled(Surface(truth, TEMPLATE.triangles))[0], seed=3)
    head, wrapped = fitted(mesh, networks, move)
    miss = (wrapped - truth).norm(dim=1) * 1000
    assert error_of(wrapped, Surface(truth, TEMPLATE.triangles)) < 0.2
    assert miss[FACE].mean() < 3 and miss[TEMPLATE.regions["ears"] > 0.9].mean() < 4
    assert head.report["folded_faces"] == 0 and head.report["face_error_mm"] < 0.3
    placed = similarity(head.vertices, truth, FACE.float())(head.vertices)
    for part, most in (("eye_left", 0.004), ("eye_right", 0.004), ("teeth_upper", 0.007)):
        assert (placed - truth)[TEMPLATE.vertices_of(part)].mean(0).norm() < most, part


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("hifi_teaser1", "re-meshed"),
        ("hifi_teaser2", "hair shell"),
        ("lee_perry_smith", "Z up, bare"),
        ("rpm_stylized", "hair shell"),
        ("vroid_anime", "as it is"),
    ],
)
def test_known_heads_are_fitted_within_half_a_millimetre(known, networks, name, variant):
    spoilt, first = variants.VARIANTS[variant](known(name))
    mesh, second = variants.turned(spoilt, seed=len(name))
    head, wrapped = fitted(mesh, networks, first, second)
    assert error_of(wrapped, known(name)) < 0.5 and head.report["folded_faces"] == 0
    assert 0.17 < np.ptp(head.vertices[TEMPLATE.regions["neck"] < 0.1, 2].numpy()) < 0.28  # a whole skull
    if name in ("lee_perry_smith", "vroid_anime"):  # shut eyes, and huge ones
        check_closes(head, "full")


def test_a_mass_of_hair_is_not_taken_for_the_skull(known, networks):
    truth = known("rpm_stylized")
    wrapped = fitted(variants.with_fused_hair(truth, 0.035)[0], networks)[1]
    assert variants.distances(wrapped[TEMPLATE.regions["scalp"] > 0.9][::20], truth).mean() < 15
    assert error_of(wrapped, truth) < 1


@pytest.mark.parametrize("name", ["lee_perry_smith", "vroid_anime"])
def test_four_true_normal_maps_give_the_face_and_a_clean_head(known, networks, name):
    mesh, move = variants.sculpted(known(name), 256, finest=0.03)
    solid = trimesh.Trimesh(mesh.vertices, mesh.triangles, process=False)
    assert solid.is_watertight
    if name != "vroid_anime":  # a mask, whose back is hollow
        assert solid.area < 1.25 * solid.convex_hull.area  # nothing has grown inside
    head, wrapped = fitted(mesh, networks, move)
    assert face_error(replace(mesh, vertices=move.inverse()(mesh.vertices)), known(name), wrapped) < 1.5
    assert error_of(wrapped, known(name)) < 1.5 and head.report["folded_faces"] == 0


@pytest.mark.parametrize("seed", range(3))
def test_remeshing_keeps_a_closed_surface_and_reaches_its_edge_length(seed):
    random = np.random.default_rng(seed)
    ball = as_surface(trimesh.creation.icosphere(3).apply_scale(random.uniform(0.5, 1.5, 3)))
    vertices, triangles, length = ball.vertices, ball.triangles, random.uniform(0.07, 0.25)
    volume = trimesh.Trimesh(vertices, triangles).volume
    for _ in range(12):
        vertices, triangles = remesh(vertices, triangles, length)
    mesh = trimesh.Trimesh(vertices, triangles, process=False)
    assert mesh.is_watertight and mesh.is_winding_consistent and mesh.euler_number == 2
    assert 0.6 < mesh.edges_unique_length.mean() / length < 1.33 and abs(mesh.volume / volume - 1) < 0.05


def test_another_persons_portrait_lands_and_the_mesh_only_fills_in(known, networks, portrait):
    face = find_face(load_image(portrait), networks)
    head, _ = fit_mesh(known("hifi_teaser2"), TEMPLATE, networks, [face])
    view, features = head.views[0], [*numbering.EYE["left"], *numbering.EYE["right"], *numbering.LIPS]
    landed = view.camera.project(TEMPLATE.landmarks[features].on(posed(head, view)))[:, :2]
    span = (face.landmarks[33] - face.landmarks[263]).norm()
    assert (landed - face.landmarks[features]).norm(dim=1).mean() < 0.015 * span
    textures, confidences = project(head, 128)
    cheeks = (confidences > 0.7) & (torch.arange(128)[:, None] > 55)
    own, filled = textures[0][cheeks[0]].median(0).values, textures[1:][cheeks[1:]].median(0).values
    assert (own - filled).abs().max() < 0.08  # her tan, on his pale and pink mesh
    assert confidences[1:, confidences[0] > 0.95].max() == 0
    assert (confidences.amax(0) > 0.5).sum() > 2 * (confidences[0] > 0.5).sum()
    with pytest.raises(AvatarTexError, match="not made from it"):
        fit_mesh(known("hifi_teaser2"), TEMPLATE, networks, [face], "portrait")


def pin(picture, **points):
    return [PicturePins(fingerprint(picture), {name: tuple(xy.tolist()) for name, xy in points.items()})]


def test_a_pin_on_the_portrait_moves_the_feature_on_a_mesh_made_from_it(known, networks):
    mesh = known("rpm_stylized")
    drawing = Drawing(mesh, Camera.orbit(head_centre(TEMPLATE), 0.2, (512, 512), perspective=False))
    picture, mask = drawing.picture(), drawing.fragments.covered.float()
    corner = find_face(picture, networks, mask=mask).landmarks[PIN_LANDMARKS["left_mouth_corner"]]
    widths = []
    for pixels in (0, 7):  # 5.5 mm
        pins = pin(picture, left_mouth_corner=corner + torch.tensor([pixels, 0]))
        face = find_face(picture, networks, mask=mask, pins=pins)
        head, searched = fit_mesh(mesh, TEMPLATE, networks, [face], own_colours=False, neutral=False)
        assert searched.image is picture and head.report["face_error_mm"] < 0.3
        widths.append(torch.pdist(TEMPLATE.landmarks[[61, 291]].on(head.vertices)))
    assert 0.0035 < widths[1] - widths[0] < 0.007


def test_a_mesh_with_no_head_is_refused_until_pins_place_one(networks, portrait, monkeypatch):
    egg = as_surface(trimesh.creation.icosphere(4).apply_scale([0.8, 1.15, 1]))
    with pytest.raises(NoHeadError, match="No head was found") as refusal:
        fit_mesh(egg, TEMPLATE, networks)
    monkeypatch.setattr(mesh_search, "_search", lambda *_: None)  # as it just did, slowly
    face = find_face(load_image(portrait), networks)
    oval = ((pixel_centres((64, 64)) / 32 - 1) / torch.tensor([0.7, 1])).norm(dim=-1) < 1
    face = replace(face, masks=face.masks | {"person": oval.float()}, window=(0, 0, 400, 400))
    locate_through(face, egg, TEMPLATE)  # the outlines agree, which is enough only on the user's word
    with pytest.raises(NoHeadError, match="No head was found"):
        fit_mesh(egg, TEMPLATE, networks, [face])
    places = {"right_eye_outer": (270, 370), "left_eye_outer": (498, 370), "chin": (384, 660)}
    pins = pin(refusal.value.picture, **{name: torch.tensor(xy) for name, xy in places.items()})
    head, _ = fit_mesh(egg, TEMPLATE, networks, pins=pins)
    assert head.report["face_error_mm"] < 1
    front = head.vertices[FACE].numpy()
    assert KDTree(front).query(front * [-1, 1, 1])[0].mean() < 0.003  # upright and facing +Z
