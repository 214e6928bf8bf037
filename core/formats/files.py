"""Reading files with errors that a user can act on, and writing ones that appear whole or not at all."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import AvatarTexError


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Gives a hidden path with the same suffix to write to, which then becomes `path`."""
    with _partial(path) as partial:
        yield partial
        _flush(partial)
        partial.replace(path)


@contextmanager
def atomic_folder(path: Path, last: str | None = None) -> Iterator[Path]:
    """Gives an empty hidden folder to fill, which then becomes `path`.

    If `path` exists, the user's own files in it stay. The file named `last` then marks it as whole:
    the old one goes before anything is replaced, and the new one arrives after all the others.
    """
    with _partial(path) as partial:
        partial.mkdir()
        yield partial
        files = sorted((f for f in partial.rglob("*") if f.is_file()), key=lambda f: f.name == last)
        for file in files:
            _flush(file)
        if not path.exists():
            partial.rename(path)
            return
        if last:
            (path / last).unlink(missing_ok=True)
        for file in files:
            target = path / file.relative_to(partial)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)


@contextmanager
def _partial(path: Path) -> Iterator[Path]:
    partial = path.with_name(f"{_partial_prefix(path.name)}-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
    except OSError as error:
        raise AvatarTexError(
            f"Cannot write {path}: {error.strerror or error}. Check the disk's free space and permissions."
        ) from error
    finally:
        _remove(partial)


def discard_partials(folder: Path, names: Iterable[str]) -> None:
    """Removes what a killed process left of these outputs. Other runs may be writing other names."""
    prefixes = set(map(_partial_prefix, names))
    for partial in folder.glob(".partial-*"):
        if "-".join(partial.name.split("-")[:2]) in prefixes:
            _remove(partial)


def _partial_prefix(name: str) -> str:
    return f".partial-{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}"


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def _flush(path: Path) -> None:
    """Without this, a power cut can leave the new name on an empty file."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def write_bytes(path: Path, data: bytes) -> None:
    with atomic_file(path) as partial:
        partial.write_bytes(data)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, json_bytes(value))


def json_bytes(value: Any) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode(errors="replace")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns the system's error about `path` into one for the user."""
    try:
        yield
    except OSError as error:
        raise AvatarTexError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_bytes(path: Path) -> bytes:
    with reading(path):
        return path.read_bytes()


def read_text(path: Path) -> str:
    """UTF-8, with or without a mark. Lines end in a line feed."""
    try:
        with reading(path):
            return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise AvatarTexError(f"{path} is not UTF-8 text. Save it again with that encoding.") from error


def read_json(path: Path) -> Any:
    data = read_bytes(path)
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise AvatarTexError(f"{path} is not valid JSON ({error}). Fix it, and save it as UTF-8.") from error


def file_digest(path: Path) -> str:
    """The file's SHA-256, in hexadecimal."""
    digest = hashlib.sha256()
    with reading(path), path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
