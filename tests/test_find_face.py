"""Finding a face wherever it is, telling its parts apart, and obeying the user."""

import numpy as np
import pytest
import torch
from PIL import Image

from avatartex import AvatarTexError
from avatartex.core.face import numbering
from avatartex.core.face.find import NoFaceError, find_face, load_face_models
from avatartex.core.formats.images import load_image
from avatartex.core.formats.pins import PicturePins, fingerprint
from avatartex.core.pixels import pixel_centres, resize
from avatartex.tools.face import canvas as cv
from avatartex.tools.face import props
from avatartex.tools.face.score import UNSEEN, mean_scores


@pytest.fixture(scope="module")
def networks(models):
    return load_face_models(models)


@pytest.fixture(scope="module")
def image(portrait):
    return load_image(portrait)


@pytest.fixture(scope="module")
def face(image, networks):
    with torch.inference_mode():
        return find_face(image, networks)


def miss(points, wanted):
    """The mean distance, in widths across both eyes."""
    return float((points - wanted).norm(dim=1).mean() / (wanted[33] - wanted[263]).norm())


def whole(face, name):
    return face.mask_at(name, pixel_centres(face.image.shape[:2]))


def pins_on(image, **points):
    return [PicturePins(fingerprint(image), points)]


def test_a_photo_is_not_stylized_and_its_masks_are_consistent(face):
    assert face.stylized < 0.1 and face.weights[numbering.LIPS].min() > 0.9
    assert face.mask_at("skin", face.landmarks[numbering.LIPS + numbering.NOSE_BRIDGE]).min() > 0.95
    assert (face.masks["skin"] + face.masks["hair"] <= face.masks["person"] + 1e-4).all()


def test_a_small_face_is_found_in_a_large_picture(image, face, networks):
    large = torch.full((2400, 3200, 3), 0.4)
    large[1700 : 1700 + image.shape[0], 300 : 300 + image.shape[1]] = image
    found = find_face(large, networks)
    assert miss(found.landmarks - torch.tensor([300, 1700]), face.landmarks) < 0.01
    assert max(found.masks["skin"].shape) < 650


@pytest.mark.parametrize("quarters", [1, 2])
def test_a_turned_picture_gives_the_same_face(image, face, networks, quarters):
    wanted, turned = face.landmarks, image
    for _ in range(quarters):
        wanted = torch.stack([wanted[:, 1], turned.shape[1] - wanted[:, 0]], 1)
        turned = turned.rot90()
    assert miss(find_face(turned, networks).landmarks, wanted) < 0.01


def test_faces_are_numbered_from_the_largest(image, face, networks):
    height, width = image.shape[:2]
    group = torch.full((height, width * 2, 3), 0.4)
    group[: height // 2, : width // 2], group[:, width:] = resize(image, (height // 2, width // 2)), image
    assert miss(find_face(group, networks).landmarks - torch.tensor([width, 0]), face.landmarks) < 0.01
    assert miss(find_face(group, networks, index=1).landmarks * 2, face.landmarks) < 0.03
    with pytest.raises(AvatarTexError, match="shows 2 faces"):
        find_face(group, networks, index=2)


def test_bad_pictures_are_refused(image, networks):
    with pytest.raises(NoFaceError, match="pins"):
        find_face(torch.full((200, 200, 3), 0.7), networks)
    with pytest.raises(AvatarTexError, match="too small"):
        find_face(resize(image, (image.shape[0] // 6, image.shape[1] // 6)), networks)
    with pytest.raises(AvatarTexError, match="not numbers"):
        find_face(image * torch.nan, networks)
    with pytest.raises(AvatarTexError, match="468 or 478"):
        find_face(image, networks, landmarks=torch.rand(68, 2))


def test_given_landmarks_are_kept(image, face, networks):
    given = face.landmarks[: numbering.ON_SKIN] + 1.5
    found = find_face(image, networks, landmarks=given)
    assert torch.equal(found.landmarks[: numbering.ON_SKIN], given) and found.depths is None
    assert (found.landmarks[468:] - face.landmarks[468:]).norm(dim=1).max() < 7


def test_a_cut_out_of_any_size_and_polarity_replaces_the_outline(image, face, networks):
    extent = torch.tensor(image.shape[1::-1])
    centre, radius = face.landmarks.mean(0), (face.landmarks[10] - face.landmarks[152]).norm() * 0.55

    def disc(size):
        xy = pixel_centres(size) / torch.tensor(size[::-1]) * extent
        return ((xy - centre).norm(dim=-1) < radius).float()

    for mask in (disc((900, 1300)), 1 - disc((200, 170))):
        found = find_face(image, networks, mask=mask)
        assert (whole(found, "person") - disc(image.shape[:2])).abs().mean() < 0.006
        assert (found.masks["skin"] <= found.masks["person"] + 1e-4).all()


def test_an_empty_mask_changes_nothing_and_a_painted_patch_is_left_out(image, face, networks):
    found = find_face(image, networks, mask=torch.zeros(64, 64))
    torch.testing.assert_close(found.masks, face.masks)
    patch = ((pixel_centres(image.shape[:2]) - face.landmarks[50]).norm(dim=-1) < 14).float()
    found = find_face(image, networks, mask=patch)
    assert found.mask_at("skin", found.landmarks[50]) == 0 and found.weights[50] < 0.5
    torch.testing.assert_close(found.masks["person"], face.masks["person"])
    found = find_face(image, networks, hair=patch)
    assert found.mask_at("hair", found.landmarks[50]) > 0.99 > whole(found, "hair")[patch == 0].mean() * 100
    assert found.mask_at("skin", found.landmarks[50]) < 0.01


def test_pins_move_their_own_picture_only(image, face, networks):
    x, y = face.landmarks[numbering.CHIN].tolist()
    pins = pins_on(image.flip(1), nose_tip=(5.0, 5.0)) + pins_on(image, chin=(x, y + 12))
    found = find_face(image, networks, pins=pins)
    assert found.pins == {numbering.CHIN: (x, y + 12)} and found.weights[numbering.CHIN] == 1
    assert found.landmarks[numbering.CHIN].tolist() == pytest.approx([x, y + 12])
    assert (found.landmarks[numbering.NOSE_TIP] - face.landmarks[numbering.NOSE_TIP]).norm() < 0.01


def test_pins_alone_place_a_face_on_a_plain_shape(networks):
    xy = pixel_centres((240, 240))
    egg = (((xy - 120) / torch.tensor([60, 80])).norm(dim=-1) < 1)[..., None]
    image = torch.where(egg, torch.tensor([0.2, 0.6, 0.3]), 0.95)
    points = {"right_iris": (97.0, 105.0), "left_iris": (143.0, 105.0), "chin": (120.0, 198.0)}
    found = find_face(image, networks, pins=pins_on(image, **points))
    assert found.depths is None and len(found.pins) == 3
    assert (found.landmarks[13] - torch.tensor([120, 158])).norm() < 6
    assert whole(found, "skin")[110:170, 100:140].min() > 0.9 and whole(found, "person")[:20].max() < 0.1


def test_drawings_get_their_true_masks_and_far_better_features_than_mediapipe_gives(networks):
    scores = mean_scores(networks, 5)
    assert scores["person"] > 0.97 and scores["skin"] > 0.92 and scores["hair"] > 0.9
    for part in ("lids", "lips"):
        assert scores[part] < min(2.5, scores[f"MediaPipe {part}"] / 2)


def test_spectacle_frames_and_a_hand_are_not_skin(portrait, face, networks):
    picture = Image.open(portrait).resize((cv.SIDE, cv.SIDE))
    canvas = cv.Canvas(picture, Image.new("L", picture.size, cv.SKIN))
    points = (face.landmarks / torch.tensor(face.image.shape[1::-1])).numpy()
    props.add_spectacles(canvas, points, np.random.default_rng(UNSEEN))
    props.add_hand(canvas, points, np.random.default_rng(UNSEEN))
    found = find_face(load_image(canvas.image), networks)
    painted = torch.from_numpy(np.array(canvas.labels)) == cv.REST
    assert (whole(found, "skin") + whole(found, "hair"))[painted].mean() < 0.2
    assert found.mask_at("skin", found.landmarks[numbering.NOSE_BRIDGE[2]]) > 0.5


def test_a_bag_is_not_a_face(data, networks):
    with pytest.raises(NoFaceError):
        find_face(load_image(data / "portraits" / "reject_bag.jpg"), networks)


def test_flat_anime_gets_tall_eyes_and_a_small_mouth(data, networks):
    found = find_face(load_image(data / "portraits" / "style_anime_flat_blonde.jpg"), networks)
    points = found.landmarks
    assert found.stylized > 0.8
    assert (points[159] - points[145]).norm() > 0.6 * (points[33] - points[133]).norm()
    assert (points[61] - points[291]).norm() < 0.3 * (points[33] - points[263]).norm()


@pytest.mark.slow
def test_every_reference_portrait_is_found(data, networks):
    for path in sorted((data / "portraits").glob("[ps]*.jpg")):
        found = find_face(load_image(path), networks)
        least = 0.4 if "profile" in path.name or "yaw50" in path.name else 0.7  # the far lips are hidden
        assert found.mask_at("skin", found.landmarks[numbering.LIPS]).mean() > least, path.name
        assert found.stylized < 0.15 or path.name.startswith("style"), path.name
