"""The generators against NVlabs' own outputs, and their files against damage and malice."""

import os
import pickle
import pickletools
import random
import re
from collections import OrderedDict

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from avatartex.core.errors import AvatarTexError
from avatartex.core.formats.checkpoint import filled
from avatartex.core.formats.snapshot import read_snapshot
from avatartex.core.formats.stylegan import load_stylegan, save_stylegan
from avatartex.core.networks.stylegan import stylegan3
from avatartex.core.networks.stylegan.discriminator import Discriminator
from avatartex.core.networks.stylegan.generator import Generator
from avatartex.core.networks.stylegan.layers import Mapping, blur
from avatartex.core.networks.stylegan.stylegan2 import Synthesis2
from avatartex.core.pixels import resize
from avatartex.tests.tiny_networks import seeded, tiny_stylegan, write_tiny_vgg


@pytest.fixture
def reference(data):
    return data / "reference" / "stylegan"


def error(got, expected):
    return float((got.detach() - expected).abs().max() / expected.abs().max())


@pytest.mark.parametrize("name", ["stylegan2", "stylegan3-t", "stylegan3-r"])
def test_snapshots_reproduce_codes_images_and_gradients(reference, name):
    generator, truth = load_stylegan(reference / f"{name}.pkl"), load_file(reference / f"{name}.safetensors")
    assert generator.size == truth["image"].shape[-1]
    assert error(generator.codes(truth["z"]), truth["ws"]) < 1e-4
    assert error(generator.codes(truth["z"], 0.7), truth["ws_trunc07"]) < 1e-4
    assert error(generator.synthesis(truth["ws_trunc07"]), truth["image_trunc07"]) < 1e-4
    for suffix in ("", "_plus"):
        ws = truth[f"ws{suffix}"].clone().requires_grad_()
        image = generator.synthesis(ws)
        image.square().mean().backward()
        assert error(image, truth[f"image{suffix}"]) < 1e-4
        assert error(ws.grad, truth[f"grad_ws{suffix}"]) < 1e-3
    if name == "stylegan2":
        assert error(generator.synthesis(truth["ws"], noise="none"), truth["image_no_noise"]) < 1e-4


def test_recomputing_stylegan3_layers_keeps_the_gradient(reference, monkeypatch):
    monkeypatch.setattr(stylegan3, "_RECOMPUTE_FROM", 1)
    truth = load_file(reference / "stylegan3-t.safetensors")
    ws = truth["ws"].clone().requires_grad_()
    load_stylegan(reference / "stylegan3-t.pkl").synthesis(ws).square().mean().backward()
    assert error(ws.grad, truth["grad_ws"]) < 1e-3


def test_discriminator_reproduces_the_reference(reference):
    tensors = read_snapshot(reference / "stylegan2.pkl", "D").tensors
    tensors = {name: tensor for name, tensor in tensors.items() if "resample_filter" not in name}
    truth = load_file(reference / "stylegan2.safetensors")
    discriminator = filled(lambda: Discriminator([24, 24, 24, 16, 8]), tensors)
    assert error(discriminator(truth["d_images"]), truth["d_logits"]) < 1e-4


def test_numbers_from_numpy_1_and_2_are_read(tmp_path):
    network = module()
    network["state"] |= {"gain": np.float64(1.5), "size": np.array([36, 36]), "half": np.True_}
    data = pickle.dumps({"G_ema": network}, 3)  # this protocol names modules in plain lines
    for name in (b"numpy.core", b"numpy._core"):
        (tmp_path / "g.pkl").write_bytes(
            data.replace(b"numpy._core", b"numpy.core").replace(b"numpy.core", name)
        )
        assert read_snapshot(tmp_path / "g.pkl").attributes == {"gain": 1.5, "size": [36, 36], "half": True}


def test_blur_has_right_first_and_second_derivatives():
    x = torch.randn(
        1, 2, 5, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0)
    ).requires_grad_()
    for padding in (1, 2):
        assert torch.autograd.gradcheck(blur, (x, padding, 4))
        assert torch.autograd.gradgradcheck(lambda x, padding=padding: blur(x, padding).square(), x)


def test_a_draft_is_close_to_the_texture_and_hears_every_row():
    generator = tiny_stylegan()
    for block in generator.synthesis.blocks[3:]:  # a random network is far rougher than a trained one
        for conv in (block.conv0, block.conv1):
            conv.weight.copy_(conv.weight.mean((2, 3), keepdim=True))
    ws = (
        generator.codes(torch.randn(1, 16, generator=torch.Generator().manual_seed(0)))
        .clone()
        .requires_grad_()
    )
    draft, full = generator(ws, draft=32)[0], resize(generator(ws)[0], (32, 32))
    assert (draft - full)[2:-2, 2:-2].abs().mean() < 0.2 * full.std()
    draft.square().mean().backward()
    assert ws.grad[0].abs().amax(1).min() > 0


@pytest.mark.parametrize(
    ("mapping", "widths", "clamp"),
    [([8, 12], [6, 5, 4], None), ([16, 20, 20, 20], [8, 8, 8, 8, 4, 2], 256.0)],
)
def test_own_files_keep_their_shape_layout_and_output(tmp_path, mapping, widths, clamp):
    with seeded(0):
        generator = Generator(Mapping(mapping), Synthesis2(mapping[-1], widths, clamp), "mine")
    save_stylegan(generator, tmp_path / "g.safetensors")
    loaded = load_stylegan(tmp_path / "g.safetensors")
    assert (loaded.layout, loaded.size, loaded.synthesis.clamp) == ("mine", 2 << len(widths), clamp)
    assert torch.allclose(loaded.sample(3), generator.sample(3), atol=1e-5)


class Call:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


def module(parameters=(), modules=()):
    state = {"_parameters": OrderedDict(parameters), "_buffers": {}, "_modules": OrderedDict(modules)}
    return {"state": state}


def refused(path, data, reason):
    path.write_bytes(data)
    with pytest.raises(AvatarTexError, match=reason) as caught:
        load_stylegan(path)
    assert path.name in str(caught.value)


def test_code_in_a_pickle_is_refused_and_never_runs(tmp_path):
    marker, path = tmp_path / "ran", tmp_path / "bad.pkl"
    payload = pickle.dumps({"G_ema": Call(os.mkdir, str(marker))}, 2)
    refused(path, payload, "mkdir")
    refused(path, pickle.dumps({"G_ema": Call(torch.storage._load_from_bytes, payload)}), "mkdir")
    assert not marker.exists()


def test_pickles_that_are_no_generator_are_refused(tmp_path):
    path, endless = tmp_path / "odd.pkl", module()
    endless["state"]["_modules"]["again"] = endless
    refused(path, pickle.dumps({"G_ema": endless}), "without end")
    refused(path, pickle.dumps({"G_ema": module({"w": torch.zeros(1).expand(10**6, 10**6)})}), "more weights")
    refused(path, pickle.dumps({"G_ema": np.array([{}])}), "not numbers")
    refused(path, b"cdnnlib.tflib.network\nNetwork\n.", "TensorFlow")
    refused(path, pickle.dumps({"G_ema": module({"w": torch.zeros(3)})}), "not a StyleGAN2 or StyleGAN3")
    refused(path, pickle.dumps({"G_ema": module({"mapping.embed.weight": torch.zeros(3)})}), "class labels")
    for data in (b"", b"<!DOCTYPE html><title>Quota exceeded</title>", b"PK\x03\x04", pickle.dumps([1])):
        refused(path, data, "snapshot")


def test_small_files_that_would_exhaust_python_are_refused(tmp_path):
    path, end = tmp_path / "bomb.pkl", pickle.NONE + pickle.SETITEM + pickle.STOP
    key = pickle.EMPTY_DICT + pickle.NONE
    refused(path, key + pickle.TUPLE1 * 300_000 + end, "not a whole")  # hashing it overflows the stack
    refused(path, key + (pickle.DUP + pickle.TUPLE2) * 80 + end, "not a whole")  # or never ends
    refused(path, pickle.BYTEARRAY8 + (1 << 40).to_bytes(8, "little"), "not a whole")


def as_snapshot(network, tensors=None, attributes=None):
    root = module(network.tensors | (tensors or {}))
    root["state"] |= network.attributes | (attributes or {})
    return pickle.dumps({"G_ema": root})


def test_a_snapshot_that_loads_but_cannot_draw_is_refused(reference, tmp_path):
    network, path, layer = (
        read_snapshot(reference / "stylegan3-t.pkl"),
        tmp_path / "g.pkl",
        "synthesis.L0_36_12",
    )
    for changes in [
        {"attributes": {"synthesis.input.sampling_rate": 0}},
        {"attributes": {f"{layer}.conv_clamp": -1}},
        {"attributes": {"synthesis.L14_32_3.down_factor": 3}},
        {"tensors": {f"{layer}.magnitude_ema": torch.tensor(-1.0)}},
        {"tensors": {f"{layer}.up_filter": torch.zeros(0)}},
    ]:
        refused(path, as_snapshot(network, **changes), "not a StyleGAN2 or StyleGAN3")


@pytest.mark.parametrize("name", ["stylegan2", "stylegan3-t"])
def test_a_damaged_snapshot_is_refused_by_name_or_still_draws(reference, tmp_path, name):
    network, path, dice = read_snapshot(reference / f"{name}.pkl"), tmp_path / "g.pkl", random.Random(0)
    odd = [0, -1, 3, 10**9, 1e30, float("nan"), float("inf"), None, "x", [], [0, 0], [-9, 99], [10**9] * 4]
    used = "conv_clamp|padding|factor|input\\.|layer_names|output_scale"
    attributes = [key for key in network.attributes if re.search(used, key)]
    refusals = 0
    for _ in range(40):
        kind, (key, tensor) = dice.randrange(3), dice.choice(list(network.tensors.items()))
        if kind == 0:
            data = as_snapshot(network, attributes={dice.choice(attributes): dice.choice(odd)})
        elif kind == 1:
            changes = [None, tensor[None], tensor.flatten()[:0], tensor.double(), -tensor]
            data = as_snapshot(network, {key: dice.choice(changes)})
        else:  # a byte at or near an opcode
            data = bytearray(as_snapshot(network))
            starts = [start for _, _, start in pickletools.genops(bytes(data))]
            data[dice.choice(starts[:-3]) + dice.randrange(3)] = dice.randrange(256)
        path.write_bytes(data)
        try:
            generator = load_stylegan(path)
        except AvatarTexError as caught:
            assert path.name in str(caught)
            refusals += 1
        else:
            texture = generator.sample(0)
            assert texture.shape == (generator.size, generator.size, 3) and texture.isfinite().all()
    assert 10 < refusals < 40


def test_truncated_snapshots_are_refused_by_name(reference, tmp_path):
    whole, path, dice = (reference / "stylegan3-t.pkl").read_bytes(), tmp_path / "cut.pkl", random.Random(0)
    refused(path, whole[:-1], "not a whole")
    for _ in range(6):
        refused(path, whole[: dice.randrange(len(whole) // 8)], "not a whole")


def test_other_and_broken_safetensors_are_refused(tmp_path):
    path, good = tmp_path / "x.safetensors", tmp_path / "good.safetensors"
    save_stylegan(tiny_stylegan(), good)
    refused(path, good.read_bytes()[:-9], "not a whole")
    refused(path, write_tiny_vgg(tmp_path / "vgg.safetensors").read_bytes(), "another program")
    tensors, facts = load_file(good), {"avatartex": "stylegan", "version": "1", "layout": "a", "clamp": "256"}
    for changed, other_facts, reason in [
        ({}, {"avatartex": "inpainter"}, "AvatarTex inpainter"),
        ({}, {"version": "2"}, "newer"),
        ({"synthesis.b8.conv0.bias": torch.zeros(3)}, {}, "not a StyleGAN2"),
        ({"mapping.w_avg": torch.full((16,), torch.nan)}, {}, "not numbers"),
    ]:
        save_file(tensors | changed, tmp_path / "made.safetensors", facts | other_facts)
        refused(path, (tmp_path / "made.safetensors").read_bytes(), reason)
