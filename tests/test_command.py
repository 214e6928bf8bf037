"""`avatartex reconstruct` and the Python API."""

import io
import json
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import avatartex
from avatartex import AvatarTexError, Options
from avatartex.cli.main import VERBS, main
from avatartex.core.formats.images import load_image
from avatartex.core.formats.pins import PIN_LANDMARKS, PicturePins, dump_pins, fingerprint
from avatartex.core.headless.folders import JobFolders
from avatartex.tests.heads import check_portrait_head, skin_of


@pytest.fixture
def reconstruct(models, tmp_path):
    fixed = ["-o", tmp_path / "out", "--size", 128, "--models", models, "--device", "cpu"]
    return lambda *arguments: main(["reconstruct", *map(str, [*fixed, *arguments])])


@pytest.fixture(scope="module")
def plain(models, portrait):
    return avatartex.reconstruct(portrait, size=128, models=models, device="cpu")


def report(folder):
    return json.loads((folder / "report.json").read_text(encoding="utf-8"))


def test_help_needs_no_torch():
    script = (
        "import sys, contextlib; from avatartex.cli.main import main\n"
        f"for verb in {list(VERBS)}:\n"
        "    with contextlib.suppress(SystemExit): main([verb, '--help'])\n"
        "    assert 'torch' not in sys.modules, verb"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert shown.returncode == 0, shown.stderr
    assert shown.stdout.count("usage: avatartex") == len(VERBS)


def test_a_mixed_batch(reconstruct, portrait, plain, tmp_path, capsys):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "SecretCamera"})
    Image.open(portrait).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a" / "顔 1.PNG", exif=exif)
    shutil.copy(portrait.with_name("avatartex_painting.jpg"), tmp_path / "b" / "顔 1.jpg")
    Image.new("RGB", (64, 64), "grey").save(tmp_path / "a" / "blank.png")
    (tmp_path / "a" / "cut.jpg").write_bytes(portrait.read_bytes()[:5000])
    inputs, out = [tmp_path / "a", tmp_path / "b", tmp_path / "absent.jpg"], tmp_path / "out"

    assert reconstruct(*inputs) == 1
    errors = capsys.readouterr().err.splitlines()
    assert len(errors) == 4
    for line, cause in zip(errors, ["No face", "damaged", "No such file", "3 of 5 failed"], strict=True):
        assert cause in line
    first, second = sorted(path for path in out.iterdir() if path.is_dir())
    assert len(json.loads((out / "failures.json").read_text(encoding="utf-8"))["failures"]) == 3

    files = {path.name: path.read_bytes() for path in first.iterdir()}
    assert first.name == "顔 1" and set(files) == {"head.glb", "texture.png", "preview.png", "report.json"}
    check_portrait_head(files["head.glb"], 128)
    assert files["head.glb"] == plain.files()["head.glb"] != (second / "head.glb").read_bytes()
    assert not any(b"SecretCamera" in data or str(tmp_path).encode() in data for data in files.values())
    assert {"Find Face", "Delight", "Poisson Fuse"} < set(report(first)["stages"])
    assert 0.1 < report(first)["seen"] < 0.6 and len(report(first)["expression"]) == 52

    written = {path: path.stat().st_mtime_ns for path in out.glob("*/*")}
    assert reconstruct(tmp_path / "b", tmp_path / "a" / "顔 1.PNG") == 0
    assert {path: path.stat().st_mtime_ns for path in out.glob("*/*")} == written


def test_pins_views_exclude_and_delight(reconstruct, portrait, plain, tmp_path):
    chin = plain.head.views[0].face.landmarks[PIN_LANDMARKS["chin"]].tolist()
    pins = [PicturePins(fingerprint(load_image(portrait)), {"chin": (chin[0], chin[1] + 15)})]
    (tmp_path / "pins.json").write_text(dump_pins(pins), encoding="utf-16")
    Image.new("L", (8, 8), 255).save(tmp_path / "all.png")
    view = portrait.with_name("avatartex_view_left.jpg")
    options = ["--pins", tmp_path / "pins.json", "--exclude", tmp_path / "all.png", "--delight", 0]
    assert reconstruct(portrait, *options, "--format", "glb,obj", "--views", view) == 0
    folder = tmp_path / "out" / portrait.stem
    assert (report(folder)["pins"], report(folder)["views"]) == (1, 2)
    assert "Delight" not in report(folder)["stages"] and (folder / "head.obj").exists()
    assert report(folder)["seen"] > 0.1  # the mask hides the portrait, and not the other view
    moved = skin_of((folder / "head.glb").read_bytes()).vertices - skin_of(plain.files()["head.glb"]).vertices
    assert np.abs(moved).max() > 0.002


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--size", 8193], "64 to 8192"),
        (["--delight", "nan"], "0 to 1"),
        (["--format", "fbx"], "glb, obj"),
        (["--preset", "fast"], "best, paper, quick"),
        (["--preset", "best"], "--no-refine"),
        (["other.jpg", "--views", "side.jpg"], "one person"),
        (["--views", *range(16)], "at most 16"),
    ],
)
def test_wrong_usage(reconstruct, portrait, tmp_path, capsys, arguments, cause):
    assert reconstruct(portrait, *arguments) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_every_model_is_checked_before_the_first_stage(reconstruct, tmp_path, capsys):
    (tmp_path / "unread.jpg").touch()
    assert reconstruct(tmp_path / "unread.jpg", "--stylegan", "stylegan") == 1
    assert "network-snapshot-010000.pkl" in capsys.readouterr().err


def test_a_log_that_cannot_hold_a_name_does_not_stop_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", log := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main(["models", "--models", str(tmp_path / "顔")]) == 0
    assert rb"\u9854" in log.buffer.getvalue()


def test_a_missing_package_gets_the_line_that_installs_it(reconstruct, portrait, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "avatartex.core.headless.cluster", raising=False)
    assert reconstruct(portrait, "--ray", "auto") == 1
    assert capsys.readouterr().err.endswith(f"{shlex.quote(sys.executable)} -m pip install ray\n")


def test_a_full_disk_stops_the_run_and_leaves_nothing(models, portrait, tmp_path):
    pytest.importorskip("resource")
    script = (
        "import resource, sys; from avatartex.cli.main import main\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)); sys.exit(main())"
    )
    arguments = ["reconstruct", portrait, "--size", "64", "--models", models, "-o", tmp_path]
    ended = subprocess.run([sys.executable, "-Bc", script, *arguments], capture_output=True, text=True)
    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 1 and "free space" in line
    assert not list(tmp_path.iterdir())


def test_python_saves_reports_progress_and_cancels(plain, models, portrait, tmp_path):
    check_portrait_head(plain.save(tmp_path / "me.GLB").read_bytes(), 128)
    assert (plain.save(tmp_path / "me") / "head.glb").read_bytes() == (tmp_path / "me.GLB").read_bytes()
    steps, state = [], torch.random.get_rng_state()

    def progress(done, preview=None):
        steps.append(done)
        if done > 0.7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        avatartex.reconstruct(np.asarray(Image.open(portrait)), size=128, models=models, progress=progress)
    assert len(steps) > 4 and steps == pytest.approx(sorted(steps)) and steps[-1] < 1
    assert torch.equal(torch.random.get_rng_state(), state)
    with pytest.raises(AvatarTexError, match="Did you mean 'delight'"):
        avatartex.reconstruct(portrait, delite=0)


def test_a_preset_of_ones_own(tmp_path):
    preset = tmp_path / "studio.json"
    preset.write_text(
        '{"version": 1,\r\n"options": {"size": 2048, "formats": ["obj"]}}', encoding="utf-8-sig"
    )
    assert Options.of(preset, seed=3) == Options(size=2048, formats=("obj",), seed=3)
    assert not Options.of("best", mesh="scan.glb").unique3d


def test_folders_redo_only_what_changed_and_never_take_anothers_name(tmp_path):
    first, second, out = tmp_path / "a" / "x.jpg", tmp_path / "b" / "X.png", tmp_path / "out"
    for path in (first, second):
        path.parent.mkdir()
        path.write_text(str(path))

    def run(sources, settings=1, name="head.glb"):
        folders = JobFolders(out, settings)
        return [folders.store(job, {name: b"1"}).name for job in folders.missing(sources)]

    assert run([first]) == ["x"]
    (other,) = run([second.rename(second.with_name("x.png"))])
    second = second.with_name("x.png")
    assert other.startswith("x-") and run([second, first]) == []
    first.write_text("edited")
    (out / other / "head.glb").unlink()
    assert run([second, first]) == [other, "x"]
    (out / "x" / "mine.blend").touch()
    assert run([first], settings=2, name="head.obj") == ["x"]
    assert {path.name for path in (out / "x").iterdir()} == {"head.obj", "mine.blend", "report.json"}
    assert run([first.parent.rename(tmp_path / "moved") / "x.jpg"], settings=2) == []
    (tmp_path / "...jpg").touch()
    assert run([tmp_path / "...jpg"]) == ["image"]
