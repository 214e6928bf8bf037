import errno

import pytest

from avatartex import AvatarTexError
from avatartex.core.formats.files import atomic_file, atomic_folder, read_json, read_text


def contents(folder):
    return {path.name: path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(AvatarTexError, match=r"a\.txt: No space"), atomic_file(tmp_path / "a.txt") as partial:
        partial.write_text("ha")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert contents(tmp_path) == {"a.txt": "old"}


def test_a_cancelled_folder_never_appears(tmp_path):
    with pytest.raises(KeyboardInterrupt), atomic_folder(tmp_path / "head") as partial:
        (partial / "a.txt").write_text("a")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_writing_a_folder_again_keeps_the_users_files(tmp_path):
    for text in ("old", "new"):
        with atomic_folder(tmp_path / "head", last="a.txt") as partial:
            (partial / "a.txt").write_text(text)
        if text == "old":
            (tmp_path / "head" / "mine.blend").write_text("mine")
    assert contents(tmp_path) == {"a.txt": "new", "mine.blend": "mine"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_text_as_windows_editors_save_it(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes("style:\r\ncafé".encode(encoding))
    assert read_text(tmp_path / "a.txt") == "style:\ncafé"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_as_windows_editors_save_it(tmp_path, encoding):
    (tmp_path / "a.json").write_bytes('[\r\n"café"]'.encode(encoding))
    assert read_json(tmp_path / "a.json") == ["café"]


@pytest.mark.parametrize(
    ("read", "encoding"), [(read_text, "utf-16"), (read_text, "cp1252"), (read_json, "cp1252")]
)
def test_another_encoding_is_refused_and_never_misread(tmp_path, read, encoding):
    (tmp_path / "a.txt").write_bytes('["café"]'.encode(encoding))
    with pytest.raises(AvatarTexError, match=r"a\.txt.*UTF-8"):
        read(tmp_path / "a.txt")
