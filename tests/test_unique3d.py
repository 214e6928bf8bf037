import json
import shutil
from contextlib import contextmanager

import pytest
import torch
from safetensors.torch import load_file, save_file

from avatartex.core.errors import AvatarTexError
from avatartex.core.face.face import Face
from avatartex.core.geometry.framing import cut_out
from avatartex.core.networks.unique3d.denoisers import NormalDenoiser, ViewDenoiser
from avatartex.core.networks.unique3d.generate import generate
from avatartex.core.networks.unique3d.load import load_denoiser, load_unique3d
from avatartex.core.networks.unique3d.sampling import sample, schedule
from avatartex.core.networks.unique3d.settings import Settings
from avatartex.core.pixels import pixel_centres
from avatartex.tests.tiny_unique3d import write_tiny_unique3d

MODELS = pytest.mark.parametrize(
    ("kind", "folder", "name"),
    [(ViewDenoiser, "img2mvimg", "multiview"), (NormalDenoiser, "image2normal", "normal")],
)


@pytest.fixture(scope="module")
def reference(data):
    return data / "reference" / "unique3d"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny_unique3d(tmp_path_factory.mktemp("unique3d"))


@pytest.fixture
def spare(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "unique3d")


def error(got, expected):
    return (got - expected).abs().max() / expected.abs().max()


def oval_face():
    """A red person 60 wide and 120 high, off the middle of a blue picture."""
    person = (
        ((pixel_centres((200, 300)) - torch.tensor([100, 90])) / torch.tensor([30, 60])).norm(dim=-1) < 1
    ).float()
    image = torch.stack([person, 0 * person, 1 - person], -1)
    return Face(image, torch.zeros(478, 2), None, torch.ones(478), (0, 0, 300, 200), {"person": person})


@MODELS
def test_a_forward_pass_equals_upstreams(reference, kind, folder, name):
    case = load_file(reference / f"{name}_forward.safetensors")
    tokens = case["encoder_hidden_states"][:: kind.outputs_per_picture]
    got = load_denoiser(kind, reference / folder)(
        case["sample"], case["timestep"], tokens, case["condition_latents"]
    )
    assert error(got, case["output"]) < 1e-4


@MODELS
def test_sampling_equals_upstreams(reference, kind, folder, name):
    case = load_file(reference / f"{name}_sampling.safetensors")
    noise = iter([case["initial_noise"], *case["step_noise"]])
    got = sample(
        load_denoiser(kind, reference / folder),
        case["image_embeds"],
        case["condition_latents"],
        noise,
        4,
        1.5,
    )
    assert error(got, case["latents"][-1]) < 1e-4

    expected, ours = json.loads((reference / "schedules.json").read_text())[name], schedule(kind.spacing, 30)
    for key in ("timesteps", "sigmas", "init_noise_sigma"):
        assert error(getattr(ours, key), torch.tensor(expected[key])) < 1e-5


@MODELS
def test_at_real_widths_the_keys_are_upstreams(reference, kind, folder, name):
    config = json.loads((reference / folder / "unet" / "config.json").read_text())
    real = {"block_out_channels": [320, 640, 1280, 1280], "norm_num_groups": 32, "cross_attention_dim": 768}
    with torch.device("meta"):
        weights = kind(config | real).unet.state_dict()
    listed = dict(line.split("\t") for line in (reference / f"keys_{name}.tsv").read_text().splitlines()[1:])
    assert {key: ",".join(map(str, value.shape)) for key, value in weights.items()} == listed


def test_the_pth_is_laid_over_the_safetensors_and_a_gap_is_named(spare):
    folder = spare / "image2mvimage"
    whole = torch.load(folder / "unet_state_dict.pth")
    torch.save(
        {key: value for key, value in whole.items() if key != "conv_in.bias"}, folder / "unet_state_dict.pth"
    )
    with pytest.raises(AvatarTexError, match=r"image2mvimage has 1 missing weights, such as conv_in\.bias"):
        load_denoiser(ViewDenoiser, folder)
    save_file(
        {key: value + 1 for key, value in whole.items()},
        folder / "unet" / "diffusion_pytorch_model.safetensors",
    )
    layer = load_denoiser(ViewDenoiser, folder).unet.conv_in
    assert layer.bias.equal(whole["conv_in.bias"] + 1) and layer.weight.equal(whole["conv_in.weight"])


def test_without_a_reference_network_the_base_model_stands_in(spare):
    path = spare / "image2normal" / "unet_state_dict.pth"
    whole = torch.load(path)
    torch.save({key: value for key, value in whole.items() if not key.startswith("ref_unet.")}, path)
    with pytest.raises(AvatarTexError, match="lambdalabs/sd-image-variations-diffusers"):
        load_denoiser(NormalDenoiser, path.parent)
    base = spare / "sd-image-variations-diffusers" / "unet"
    base.mkdir(parents=True)
    torch.save(
        {k[9:]: v for k, v in whole.items() if k.startswith("ref_unet.")},
        base / "diffusion_pytorch_model.bin",
    )
    assert load_denoiser(NormalDenoiser, path.parent).unet.ref_unet.conv_in.weight.equal(
        whole["ref_unet.conv_in.weight"]
    )


@pytest.mark.parametrize(
    ("damaged", "message"),
    [
        ("image2normal/unet_state_dict.pth", "cut short"),
        ("image2mvimage/vae/diffusion_pytorch_model.safetensors", "vae is incomplete"),
        ("image2mvimage/image_encoder/model.safetensors", "image_encoder is incomplete"),
    ],
)
def test_a_truncated_file_is_named(spare, damaged, message):
    (spare / damaged).write_bytes((spare / damaged).read_bytes()[:2000])
    with pytest.raises(AvatarTexError, match=message):
        load_unique3d(spare)


def test_an_encoder_saved_by_an_older_transformers_loads(spare):
    path = spare / "image2normal" / "image_encoder" / "model.safetensors"
    old = load_file(path) | {"vision_model.embeddings.position_ids": torch.arange(17)[None]}
    path.unlink()
    torch.save(old, path.with_name("pytorch_model.bin"))
    loaded = load_unique3d(spare).normals.coders["image_encoder"]
    assert loaded.visual_projection.weight.equal(old["visual_projection.weight"])


def test_the_wrong_model_in_a_folder_is_refused(spare):
    shutil.copy(spare / "image2normal" / "unet_state_dict.pth", spare / "image2mvimage")
    with pytest.raises(AvatarTexError, match="image2mvimage has"):
        load_unique3d(spare)


def test_the_cut_out_fills_a_white_square():
    picture, alpha = cut_out(oval_face(), 120)
    assert alpha[0].max() > 0.5 and alpha[-1].max() > 0.5
    assert (alpha[60] > 0.5).nonzero()[[0, -1], 0].tolist() == [30, 89]
    assert picture[0, 0].tolist() == [1, 1, 1] and picture[60, 60].tolist() == [1, 0, 0]


def test_networks_take_turns_and_given_views_replace_the_first_diffusion(tiny):
    model, visits, present = load_unique3d(tiny), [], []

    @contextmanager
    def resident(network):
        assert not present
        visits.append(network)
        present.append(network)
        yield
        present.clear()

    colours = torch.tensor([[[0, 0, 0], [0, 1, 0]], [[0, 0, 1], [1, 1, 0.0]]])
    grid = colours.repeat_interleave(64, 0).repeat_interleave(64, 1)[None]
    made = generate(oval_face(), model, resident, Settings(steps=1, edge_length=0.08), grid)
    assert visits == [model.normals.coders, model.normals.denoiser, model.normals.coders]
    assert made.views[:, 512, 512].round().tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]]
    assert made.normals.shape == (4, 512, 512, 3) and made.surface.vertices.isfinite().all()
    with pytest.raises(AvatarTexError, match="3 views"):
        generate(oval_face(), model, resident, Settings(), torch.ones(3, 8, 8, 3))
