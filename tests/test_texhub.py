"""TexHub's prompts, checks and set on disk."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies
from PIL import Image

import avatartex
from avatartex import AvatarTexError
from avatartex.benchmarks.alignment import faults
from avatartex.cli.main import main
from avatartex.core.face.models import load_face_models
from avatartex.core.formats.images import load_image
from avatartex.core.formats.template import builtin_template
from avatartex.core.pixels import resize, sample
from avatartex.core.texhub.checks import judge
from avatartex.core.texhub.dataset import TextureSet
from avatartex.core.texhub.prompts import parse_words


def noise(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)).resize((64, 64))


def test_an_item_never_changes():
    item = parse_words().item(7, 12345)
    assert (item.prompt, item.noise_seed) == (
        "a texture map of human face, in oil painting style, with red skin",
        89358987826008,
    )


def test_the_papers_set_is_even():
    words = parse_words()
    items = [words.item(0, number) for number in range(20 * 8 * 9)]
    assert len({item.prompt for item in items}) == len({item.noise_seed for item in items}) == 1440
    for count in (10, 100, 777):
        for slot, choices in words.slots.items():
            used = Counter(item.words[slot] for item in items[:count])
            assert max(used.values()) - min(used[word] for word in choices) <= 2
    assert words.item(1, 0).prompt != items[0].prompt


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(strategies.lists(strategies.integers(1, 6), min_size=1, max_size=3), strategies.integers(0, 5))
def test_each_round_holds_every_combination_of_any_lists(sizes, turn):
    lines = [f"s{slot}: " + ", ".join(map(str, range(size))) for slot, size in enumerate(sizes)]
    words = parse_words("\n".join([*lines, "prompt: " + " ".join(f"{{s{n}}}" for n in range(len(sizes)))]))
    total = int(np.prod(sizes))
    assert len({words.item(3, turn * total + number).prompt for number in range(total)}) == total


def test_own_words_replace_only_their_line():
    words = parse_words('# mine\r\n Style : clay, "ink, washed", {x} ,clay,\r\n\r\n')
    assert words.slots == parse_words().slots | {"style": ["clay", "ink, washed", "{x}"]}
    assert parse_words('style: "ink; washed"').slots["style"] == ["ink; washed"]
    mistakes = {
        "colour: red": "no {colour}",
        "prompt: a {mood}": "no words",
        "red": "Line 1",
        "style: a; b": "commas",
    }
    for text, cause in mistakes.items():
        with pytest.raises(AvatarTexError, match=cause):
            parse_words(text)


@pytest.fixture
def textures(tmp_path):
    made = TextureSet(tmp_path / "set")
    for number in range(4):
        made.add(
            f"t{number}",
            noise(number),
            {"prompt": f"«{number}»\n", "style": ["Manga", "Pop Art"][number % 2]},
        )
    made.add("bad", noise(9), {"rejected": "blank: it is", "style": "Manga"})
    return made


def test_a_near_duplicate_is_set_aside_and_a_changed_item_is_not_lost(textures):
    grainy = np.asarray(noise(2)) + np.random.default_rng(0).normal(1, 6, (64, 64, 3))
    twin = TextureSet(textures.folder).add("twin", Image.fromarray(grainy.clip(0, 255).astype(np.uint8)), {})
    assert twin["rejected"] == "near-duplicate: of t2.png"
    old = (textures.folder / "t1.png").read_bytes()
    assert not textures.add("t1", noise(1), {"settings_id": "new"})["rejected"]
    assert [path.read_bytes() for path in textures.folder.glob("__replaced/*")] == [old]


def test_the_index_is_mended_after_a_crash_and_after_sorting_by_hand(textures):
    folder = textures.folder
    (folder / "metadata.jsonl").write_bytes((folder / "metadata.jsonl").read_bytes()[:-50])
    (folder / "t0.png").unlink()
    (folder / "t1.png").rename(folder / "__rejected" / "t1.png")
    (folder / "__rejected" / "bad.png").rename(folder / "bad.png")
    mended = TextureSet(folder)
    rows = [json.loads(line) for line in (folder / "metadata.jsonl").read_text().splitlines()]
    assert [row["file_name"] for row in rows] == ["bad.png", "t2.png", "t3.png"]
    assert rows[2] == textures.get("t3") and not rows[0]["rejected"]
    assert mended.get("t0") is None and mended.get("t1")["rejected"]


def test_report_and_hugging_face_read_the_set(textures, tmp_path, capsys):
    datasets = pytest.importorskip("datasets")
    assert main(["texhub", "report", str(textures.folder)]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Manga", "2", "1"] in rows and ["all", "4", "1"] in rows and ["1", "blank"] in rows
    assert Image.open(textures.folder / "__report" / "sheet.jpg").size == (4 * 192, 2 * 208)

    (textures.folder / "failures.json").write_text("{}")
    read = datasets.load_dataset(
        "imagefolder", data_dir=str(textures.folder), cache_dir=str(tmp_path / "cache")
    )
    assert [row["prompt"] for row in read["train"]] == [f"«{number}»\n" for number in range(4)]
    assert read["train"][3]["image"].tobytes() == noise(3).tobytes()


def test_the_score_tells_real_textures_from_shifted_and_warped_ones(data, models):
    template, networks, grids = builtin_template(), load_face_models(models), dict(faults())
    for path in [*data.glob("textures/*.png"), *data.glob("heads/hifi_*/head.png")]:
        texture = resize(load_image(path), (256, 256))
        assert judge(texture, template, networks).score > 0.7
        assert not judge(texture * torch.tensor([0.3, 0.9, 0.4]), template, networks).rejected  # green skin
        for fault in ("shifted 48 px", "scaled by 20%", "mouth warped 40 px", "upside down"):
            for grid in grids[fault]:
                assert judge(sample(texture, grid), template, networks).rejected.startswith("misaligned"), (
                    fault
                )


def test_a_portrait_is_no_texture_and_a_flat_colour_is_blank(models, portrait):
    template, networks = builtin_template(), load_face_models(models)
    assert judge(load_image(portrait), template, networks).rejected.startswith("misaligned")
    for value in (0.0, 0.6, torch.nan):
        assert judge(torch.full((64, 64, 3), value), template, networks, 0).rejected.startswith("blank")
    texture = avatartex.reconstruct(portrait, size=256, models=models).texture
    assert not judge(texture, template, networks).rejected
    assert "px off" in judge(texture.roll(8, 0), template, networks).rejected
