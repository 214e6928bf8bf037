"""A reconstruction as one job of a batch. Needs no torch until a job runs."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..formats.files import file_digest
from ..formats.pictures import open_picture
from ..headless.client import Client
from ..headless.jobs import Job
from .options import Options


@dataclass(frozen=True)
class ReconstructWork:
    options: Options
    views: tuple[Path, ...] = ()
    progress: Any = None

    def __call__(self, job: Job, server: Client | None) -> dict[str, bytes]:
        picture = open_picture(Path(str(job.source)), job.data)  # a broken file fails before torch loads
        from ..progress import silent
        from .run import run

        options = replace(self.options, server=server.url if server else None)
        return run([picture, *self.views], options, self.progress or silent).files()

    def settings(self) -> dict[str, Any]:
        """Everything but the portrait that the result depends on."""
        return self.options.essence() | {"views": [file_digest(view) for view in self.views]}
