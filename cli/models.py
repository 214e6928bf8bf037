"""`avatartex models`: the only code that downloads."""

import argparse
import shutil
from pathlib import Path, PurePosixPath

from ..core.errors import AvatarTexError
from ..core.formats.files import atomic_file, file_digest
from ..core.models import Model, manifest
from .common import UsageError, add_models_argument, complain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["list", "get"], default="list")
    parser.add_argument("names", nargs="*", metavar="NAME", help="models or presets (get: quick by default)")
    add_models_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.action == "list":
        show(choose(arguments.names or list(manifest())), arguments.models)
        return 0
    status = 0
    for model in choose(arguments.names or ["quick"]):
        if not model.installed(arguments.models):
            try:
                download(model, arguments.models)
            except AvatarTexError as error:
                complain(str(error))
                status = 1
    if status == 0:
        print(f"Ready in {arguments.models}")
    return status


def choose(names: list[str]) -> list[Model]:
    chosen = {}
    for name in names:
        matches = {key: model for key, model in manifest().items() if name in (key, *model.presets)}
        if not matches:
            raise UsageError(f"There is no model or preset {name!r}. `avatartex models` lists them.")
        chosen.update(matches)
    return list(chosen.values())


def show(models: list[Model], folder: Path) -> None:
    rows = [("NAME", "STATE", "MB", "PRESETS", "FILE", "LICENCE")]
    for model in models:
        state = "installed" if model.installed(folder) else "missing"
        file = f"../{model.host_folder}/{model.path}" if model.host_folder else model.path
        rows.append((model.name, state, f"{model.megabytes:g}", ",".join(model.presets), file, model.licence))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"Models folder: {folder}")
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def download(model: Model, folder: Path) -> None:
    target = model.location(folder)
    if model.manual:
        raise AvatarTexError(f"{model.title} cannot be downloaded, and belongs at {target}.\n{model.manual}")
    print(f"Downloading {model.title} ({model.megabytes:g} MB, {model.licence}) to {target}", flush=True)
    try:
        if model.url:
            _from_url(model, target)
        else:
            _from_hub(model, target)
    except AvatarTexError:
        raise
    except Exception as error:  # each client has errors of its own, with no common base
        source = model.url or f"https://huggingface.co/{model.repo}"
        reason = str(error).strip().partition("\n")[0]
        raise AvatarTexError(
            f"Cannot download {model.title}: {reason}\nTry again, or save it from {source} as {target}."
        ) from error


def _from_url(model: Model, target: Path) -> None:
    import requests

    with requests.get(model.url, stream=True, timeout=60) as reply:
        reply.raise_for_status()
        with atomic_file(target) as partial:
            with partial.open("wb") as file:
                file.writelines(reply.iter_content(1 << 20))
            _verify(model, partial)


def _from_hub(model: Model, target: Path) -> None:
    from huggingface_hub import hf_hub_download

    # A fixed place on the same disk: a broken download resumes, and a whole one moves without a copy.
    staging = target.with_name(f".download-{model.name}")
    for name in model.files or [""]:
        if not (target / name).is_file():
            remote = str(PurePosixPath(model.repo_path, name))
            file = Path(hf_hub_download(model.repo, remote, repo_type=model.repo_type, local_dir=staging))
            _verify(model, file)
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            file.replace(target / name)
    shutil.rmtree(staging)


def _verify(model: Model, file: Path) -> None:
    if model.sha256 and not model.files and file_digest(file) != model.sha256:
        file.unlink()
        raise AvatarTexError(f"The download of {model.title} has the wrong checksum. Try again.")
