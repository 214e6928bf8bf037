"""The face networks agree with their makers' runtimes, and damaged files are refused."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from avatartex import AvatarTexError
from avatartex.core.face import dinov2, numbering
from avatartex.core.face.find import find_landmarks, load_face_models
from avatartex.core.face.interpreter import run_graph
from avatartex.core.formats.images import load_image
from avatartex.core.formats.tflite import read_tflite

# Written by tools/face/mediapipe_reference.py.
OFFICIAL = np.load(Path(__file__).parent / "data" / "mediapipe.npz")
SAMPLES = ["avatartex_portrait", "avatartex_turned", "avatartex_painting"]
DETECTOR = "face_detection_short_range.tflite"


@pytest.mark.parametrize("name", SAMPLES)
def test_landmarks_match_official_mediapipe(models, portrait, name):
    official = torch.from_numpy(OFFICIAL[f"{name}.points"])
    ours = find_landmarks(load_image(portrait.with_stem(name)), load_face_models(models))
    error = (ours - official) / (official[33] - official[263]).norm()
    assert error.norm(dim=1).mean() < 0.02
    # Lips and eyes come from crops of their own, which can slip against the rest.
    for part in (numbering.LIPS, *numbering.EYE.values(), *numbering.IRIS.values()):
        assert (error[part, :2].mean(0) - error[:, :2].mean(0)).norm() < 0.009


@pytest.mark.parametrize("name", SAMPLES)
def test_segmenter_matches_official_mediapipe(models, portrait, name):
    small = Image.open(portrait.with_stem(name)).resize((256, 256), Image.Resampling.BILINEAR)
    (person,) = run_graph(load_face_models(models).segmenter, load_image(small)[None]).values()
    assert ((person[0, ..., 0] > 0.5).numpy() == OFFICIAL[f"{name}.person"]).mean() > 0.999


def test_dinov2_matches_transformers(models):
    from transformers import Dinov2Config, Dinov2Model

    weights = load_face_models(models).backbone
    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    peer = Dinov2Model.from_pretrained(None, config=config, state_dict=dict(weights))
    images = torch.rand(1, 84, 84, 3, generator=torch.Generator().manual_seed(0))
    pixels = (images - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    with torch.no_grad():
        states = peer(pixels.movedim(-1, 1), output_hidden_states=True).hidden_states
    wanted = torch.cat([torch.nn.functional.layer_norm(states[n][:, 1:], [384]) for n in dinov2.TAPS], -1)
    torch.testing.assert_close(
        dinov2.patch_features(weights, images).flatten(1, 2), wanted, atol=2e-3, rtol=0
    )


def test_loading_leaves_the_global_seed_alone(models):
    before = torch.get_rng_state()
    load_face_models(models / ".." / models.name)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("length", [0, 6, 40, 5000, 200_000])
def test_a_truncated_graph_is_refused(models, tmp_path, length):
    (path := tmp_path / DETECTOR).write_bytes((models / DETECTOR).read_bytes()[:length])
    with pytest.raises(AvatarTexError, match="damaged"):
        read_tflite(path)


def test_the_reader_survives_random_damage(models, tmp_path):
    whole, refused = (models / DETECTOR).read_bytes(), 0
    for seed in range(60):
        chance, data = random.Random(seed), bytearray(whole)
        for _ in range(chance.choice([3, 30])):  # the tables are at the two ends, the weights between
            data[chance.randrange(-24_000, 500)] = chance.randrange(256)
        (path := tmp_path / DETECTOR).write_bytes(data)
        try:
            read_tflite(path)
        except AvatarTexError:
            refused += 1
    assert refused > 20


@pytest.mark.parametrize("name", [DETECTOR, "dinov2-small.safetensors"])
def test_a_damaged_model_is_named(models, tmp_path, name):
    for path in [*models.glob("*.tflite"), *models.glob("dinov2*")]:
        shutil.copy(path, tmp_path)
    (tmp_path / name).write_bytes((models / name).read_bytes()[:100_000])
    with pytest.raises(AvatarTexError, match=f"{name} is damaged"):
        load_face_models(tmp_path)
