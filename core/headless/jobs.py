"""One job, as it runs both here and on a cluster.

A job only computes and returns. The process that started the run reads every input and writes every
output, so workers need no shared disk, and one that dies leaves nothing half done.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ..errors import AvatarTexError, SetupError
from .client import Client, ServerLostError

ATTEMPTS = 3  # after that, the job itself is taken for what kills its worker or server
PATIENCE = 600.0  # seconds to wait for a lost server


@dataclass(frozen=True)
class Job:
    name: str  # of its output
    source: Path | int  # a picture, or an item number
    digest: str = ""  # of the picture
    data: bytes | None = None  # the picture, when it is sent to another machine

    @property
    def label(self) -> str:
        return f"item {self.source}" if isinstance(self.source, int) else str(self.source)


@dataclass(frozen=True)
class Outcome:
    job: Job
    result: Any = None
    error: str | None = None


Work = Callable[[Job, Client | None], Any]


def attempt(work: Work, job: Job, server: Client | None, patience: float = PATIENCE) -> Outcome:
    """Does one job. A fault of the job's is returned; one that would stop every job is raised."""
    done = replace(job, data=None)
    for _ in range(ATTEMPTS):
        try:
            return Outcome(done, work(job, server))
        except ServerLostError as error:
            if server is None:
                raise
            problem = f"{error} That happened {ATTEMPTS} times: see ComfyUI's log."
            _wait_for(server, patience)
        except (SetupError, ModuleNotFoundError):
            raise
        except AvatarTexError as error:
            return Outcome(done, error=str(error))
        except Exception as error:  # one odd input must not end a run of thousands
            logging.getLogger(__name__).debug("%s failed", job.label, exc_info=True)
            reason = str(error).strip().partition("\n")[0]
            return Outcome(done, error=f"{type(error).__name__}: {reason} (--verbose shows where)")
    return Outcome(done, error=problem)


def run_here(
    work: Work, jobs: Sequence[Job], server: str | None, patience: float = PATIENCE
) -> Iterator[Outcome]:
    """Work that has a `read_ahead` method is shown each job while the one before it runs."""
    client = connect(server)
    read_ahead = getattr(work, "read_ahead", lambda job: None)
    with ThreadPoolExecutor(1) as pool:
        for job, following in zip_longest(jobs, jobs[1:]):
            reading = [pool.submit(read_ahead, following)] if following else []
            yield attempt(work, job, client, patience)
            wait(reading)  # if it failed, so will its job, which reports it


def connect(server: str | None) -> Client | None:
    """Fails at once on a wrong address, where a job would wait for the server to come back."""
    if server is None:
        return None
    client = Client(server)
    client.get("/queue")
    return client


def _wait_for(server: Client, patience: float) -> None:
    deadline = time.monotonic() + patience
    logging.getLogger(__name__).warning("Lost %s. Waiting up to %.0f s for it.", server.url, patience)
    while True:
        try:
            server.get("/queue")
            return
        except ServerLostError:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)
