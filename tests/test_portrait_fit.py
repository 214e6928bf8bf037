"""Fit Portrait, through the real detector, on renders of heads whose shape is known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from scipy.optimize import lsq_linear

import avatartex
from avatartex.core.face import numbering
from avatartex.core.face.find import find_face, load_face_models
from avatartex.core.formats.images import load_image
from avatartex.core.geometry import fit_solver
from avatartex.core.geometry.bounded import bounded_minimum
from avatartex.core.geometry.expression import expression_offsets
from avatartex.core.geometry.mesh import edges, face_normals
from avatartex.core.geometry.portrait_fit import fit_portrait
from avatartex.tests.made_heads import person
from avatartex.tests.sitters import camera, millimetres, photograph
from avatartex.tools.template.portraits import picture


@pytest.fixture(scope="module")
def networks(models):
    return load_face_models(models)


@pytest.fixture(scope="module")
def skin(models, portrait):
    return avatartex.reconstruct(portrait, models=models, size=512).texture


@pytest.fixture(scope="module")
def sitting(networks, skin):
    """The face that the detector finds on person `seed`."""

    @cache
    def face(seed, yaw=0, **expression):
        head = person(seed)
        weights = torch.tensor([float(expression.get(name, 0)) for name in head.template.expression_names])
        vertices = head.vertices + torch.tensordot(weights, expression_offsets(head), 1)
        return find_face(picture(head.template, vertices, skin, camera(yaw)), networks)

    return face


def errors(vertices, seed):
    truth = person(seed)
    return np.array(
        [millimetres(truth.template, vertices, truth.vertices, each) for each in ("face", "skin")]
    )


def test_the_fit_beats_the_template_and_three_views_beat_one(sitting):
    template, seeds = person(0).template, (1, 2)
    unfitted = sum(errors(template.vertices, seed) for seed in seeds)
    one, three = (
        sum(
            errors(fit_portrait([sitting(seed, yaw) for yaw in yaws], template).vertices, seed)
            for seed in seeds
        )
        for yaws in ((0,), (0, -35, 35))
    )
    assert (one < 0.8 * unfitted).all() and (three < 0.9 * one).all()


@pytest.mark.parametrize("yaw", [-35, 0, 35])
def test_the_camera_is_found(sitting, yaw):
    found = fit_portrait([sitting(1, yaw)], person(0).template).views[0].camera
    assert found.rotation[2] @ camera(yaw).rotation[2] > np.cos(np.radians(6))


def test_an_expression_goes_into_the_weights_and_the_head_stays_neutral(sitting):
    template = person(0).template
    face = sitting(1, jawOpen=0.5, eyeBlinkLeft=1, eyeBlinkRight=1)
    head = fit_portrait([face], template)
    weights = dict(zip(template.expression_names, head.views[0].expression.tolist(), strict=True))
    assert weights["jawOpen"] == pytest.approx(0.5, abs=0.2)
    assert min(weights["eyeBlinkLeft"], weights["eyeBlinkRight"]) > 0.6
    ours, truth = (template.landmarks.on(each.vertices)[:, 1].numpy() for each in (head, person(1)))
    for upper, lower in ((13, 14), (159, 145)):  # the lips, and the lids
        assert ours[upper] - ours[lower] == pytest.approx(truth[upper] - truth[lower], abs=0.003)


def test_light_from_a_side_tells_the_depth(skin, networks, monkeypatch):
    plain = skin.new_tensor([0.8, 0.62, 0.53]).expand_as(skin)
    template, faces = person(0).template, {}
    for seed in (1, 2):
        found = find_face(picture(template, person(seed).vertices, skin, camera()), networks)
        lit = photograph(person(seed), plain, camera(), lamp=(0.7, 0.3, 0.65)).views[0].face.image
        faces[seed] = replace(found, image=lit)

    def error():
        return sum(errors(fit_portrait([face], template).vertices, seed)[0] for seed, face in faces.items())

    with_shading = error()
    monkeypatch.setattr(fit_solver, "shading_rows", lambda *_: None)
    assert with_shading < 0.95 * error()


def test_a_profile_is_refused_alone_and_helps_as_a_second_view(sitting):
    template = person(0).template
    with pytest.raises(avatartex.AvatarTexError, match="turned more than 60 degrees"):
        fit_portrait([sitting(1, 80)], template)
    front, both = (fit_portrait(faces, template) for faces in ([sitting(1)], [sitting(1), sitting(1, 80)]))
    assert errors(both.vertices, 1)[1] < errors(front.vertices, 1)[1]


def test_a_cartoon_gets_big_eyes_in_a_smooth_face(networks, portrait):
    template = person(0).template
    face = find_face(load_image(portrait.with_name("avatartex_cartoon.jpg")), networks)
    head = fit_portrait([face], template)
    ours, usual = (template.landmarks.on(each) for each in (head.vertices, template.vertices))
    assert ours[159, 1] - ours[145, 1] > 1.7 * (usual[159, 1] - usual[145, 1])

    features = usual[numbering.EYE["left"] + numbering.EYE["right"] + numbering.MOUTH]
    open_skin = (template.regions["face"] > 0.9) & (torch.cdist(template.vertices, features).amin(1) > 0.008)
    triangles = template.triangles[open_skin[template.triangles].all(1)]
    normals = torch.nn.functional.normalize(face_normals(head.vertices, triangles), dim=1)
    pairs, of_face = edges(triangles)
    sums = torch.zeros(len(pairs), 3).index_add(0, of_face.flatten(), normals.repeat_interleave(3, 0))
    bends = 2 * (sums[torch.bincount(of_face.flatten()) == 2].norm(dim=1) / 2).clamp(max=1).acos()
    assert bends.quantile(0.97).rad2deg() < 20


@pytest.mark.parametrize("seed", range(20))
def test_the_bounded_minimum_is_scipys(seed):
    random = np.random.default_rng(seed)
    design, target, start = (
        random.normal(size=(30, 12)),
        random.normal(size=30) * 3,
        random.random(12).round(1),
    )
    wanted = lsq_linear(design, target, (-start, 1 - start), "bvls").x
    found = bounded_minimum(*map(torch.tensor, (design.T @ design, -design.T @ target, -start, 1 - start)))
    assert found.numpy() == pytest.approx(wanted, abs=1e-6)
