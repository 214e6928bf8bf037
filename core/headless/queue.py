"""One run of a workflow on a server, as a job."""

import io
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, groupby
from pathlib import Path, PurePosixPath, PureWindowsPath

from ..errors import AvatarTexError
from ..formats.pictures import encode_png, open_picture
from .client import Client, OutputFile, output_files
from .folders import REPORT
from .jobs import Job
from .workflow import Workflow, with_input


@dataclass(frozen=True)
class QueueWork:
    workflow: Workflow
    input: tuple[str, str] | None  # the node and input that take the picture or the item number

    def read_ahead(self, job: Job) -> None:
        if isinstance(job.source, Path):
            _as_png(job.source, job.digest, job.data)

    def __call__(self, job: Job, server: Client | None) -> dict[str, bytes]:
        assert server
        value: int | str
        if isinstance(job.source, int):
            value = job.source
        else:
            value = _upload(_as_png(job.source, job.digest, job.data), server)
        outputs = server.run(with_input(self.workflow, self.input, value) if self.input else self.workflow)
        saved = [file for file in dict.fromkeys(output_files(outputs)) if file.type == "output"]
        if not saved:
            raise AvatarTexError("The workflow ran, but saved nothing. Add Save Head or Save Image to it.")
        return {name: server.download(file) for name, file in local_names(saved).items()}


@lru_cache(maxsize=3)
def _as_png(path: Path, digest: str, data: bytes | None) -> bytes:
    """Saved afresh, any form of picture reads alike on the server, and its EXIF stays here."""
    return encode_png(open_picture(path, data))


def _upload(png: bytes, server: Client) -> str:
    """As a PNG, a phone's largest pictures exceed what ComfyUI takes, so those go as a near-lossless JPEG."""
    if len(png) < server.upload_limit or (picture := open_picture(Path("upload.png"), png)).mode != "RGB":
        return server.upload(png)
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=95, subsampling="4:4:4")
    return server.upload(jpeg.getvalue(), ".jpg")


def local_names(files: list[OutputFile]) -> dict[str, OutputFile]:
    """Names that are the same on every run, since they lack the server's counter.

    Files that were saved together may refer to each other, so on a clash they move to a subfolder together.
    """
    named: dict[str, OutputFile] = {}
    for _, group in groupby(sorted(files, key=lambda f: f.node.zfill(12)), lambda f: (f.node, f.subfolder)):
        together: dict[str, OutputFile] = {}
        for file in group:
            path = PurePosixPath(PureWindowsPath(file.filename).name)  # drops folders of either kind
            stem = re.sub(r"_\d{5,}_$", "", path.stem).strip(". ") or "output"
            numbered = (f"{stem}{f'-{n}' if n > 1 else ''}{path.suffix}" for n in count(1))
            together[next(name for name in numbered if name not in together)] = file
        taken = {name.casefold() for name in [*named, REPORT]}
        folders = (f"{n}/" if n > 1 else "" for n in count(1))
        folder = next(f for f in folders if taken.isdisjoint((f + name).casefold() for name in together))
        named |= {folder + name: file for name, file in together.items()}
    return named
