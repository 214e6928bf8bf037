"""An output folder with a subfolder per job, which knows what is already done."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import AvatarTexError
from ..formats.files import atomic_folder, discard_partials, file_digest, json_bytes, read_json
from .jobs import Job

REPORT = "report.json"
REPORT_VERSION = 1


def digest_of(value: Any) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


class JobFolders:
    """Each subfolder's report ends with digests of its input and settings, and the list of its files."""

    def __init__(self, root: Path, settings: Any) -> None:
        self.root = root
        self._settings = digest_of(settings)

    def missing(self, sources: Iterable[Path | int], redo: bool = False) -> list[Job]:
        """The jobs for those of `sources` that are not done."""
        taken: set[str] = set()
        jobs = [job for source in sources if not self._done(job := self._job(source, taken)) or redo]
        discard_partials(self.root, (job.name for job in jobs))
        return jobs

    def store(self, job: Job, files: dict[str, bytes]) -> Path:
        folder = self.root / job.name
        report = json.loads(files.get(REPORT, "{}")) or {"version": REPORT_VERSION}
        report["job"] = {
            "origin": _origin(job.source),
            "input": job.digest,
            "settings": self._settings,
            "files": sorted(files.keys() - {REPORT}),
        }
        stale = set(self._stamp(job.name).get("files", [])) - files.keys()
        with atomic_folder(folder, last=REPORT) as partial:
            for name, data in (files | {REPORT: json_bytes(report)}).items():
                (partial / name).parent.mkdir(exist_ok=True)
                (partial / name).write_bytes(data)
        for file in list(folder.rglob("*")) if stale else []:
            if file.relative_to(folder).as_posix() in stale:
                file.unlink()
        return folder

    def _job(self, source: Path | int, taken: set[str]) -> Job:
        """Named after its file, and after its place too if another input has or had that name."""
        if isinstance(source, int):
            return Job(f"{source:06d}", source)
        try:
            digest = file_digest(source)[:32]
        except AvatarTexError:
            digest = "unreadable"  # the job will say why
        plain = (
            source.stem.rstrip(". ") or "image"
        )  # Windows drops those; and "..jpg" must not name the parent
        origin = _origin(source)
        unique = f"{plain}-{origin[:8]}"
        owner = self._stamp(plain)
        mine = not owner or owner.get("origin") == origin or owner.get("input") == digest
        name = plain if mine and plain.casefold() not in taken and not self._stamp(unique) else unique
        taken.add(name.casefold())
        return Job(name, source, digest)

    def _done(self, job: Job) -> bool:
        stamp = self._stamp(job.name)
        same = (stamp.get("input"), stamp.get("settings")) == (job.digest, self._settings)
        return same and all((self.root / job.name / name).is_file() for name in stamp["files"])

    def _stamp(self, name: str) -> dict[str, Any]:
        try:
            stamp = read_json(self.root / name / REPORT)["job"]
            return {**stamp, "files": [str(file) for file in stamp["files"]]}
        except (AvatarTexError, KeyError, TypeError):
            return {}


def _origin(source: Path | int) -> str:
    """Tells inputs apart by their place, without giving the place away."""
    return digest_of(source if isinstance(source, int) else os.path.realpath(source))
