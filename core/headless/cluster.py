"""Jobs on a Ray cluster. Ray places the workers; each keeps its models loaded and has one job at a time."""

import logging
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

from ..errors import AvatarTexError
from ..formats.files import read_bytes
from .client import ServerLostError
from .jobs import ATTEMPTS, Job, Outcome, Work, attempt, connect

CPUS_PER_WORKER = 4  # more threads than this gain little on one portrait

_log = logging.getLogger(__name__)


class Worker:
    def __init__(self, work: Work, server: str | None, patience: float) -> None:
        self._work, self._url, self._patience = work, server, patience

    def ready(self) -> None:
        self._server = connect(self._url)

    def run(self, job: Job) -> Outcome:
        return attempt(self._work, job, self._server, self._patience)


def run_on_ray(
    work: Work,
    jobs: list[Job],
    address: str,
    servers: list[str],
    workers: int | None,
    device: str | None,
    patience: float,
) -> Iterator[Outcome]:
    """Outcomes as they come. There is a worker for each of `servers`, if there are any."""
    if address == "local":
        raise AvatarTexError(
            "--ray joins a running cluster. Start one with `ray start --head`, then use `auto`."
        )
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]  # such as a missing token
        raise AvatarTexError(f"Cannot join the Ray cluster at {address}.\n{reason}") from error
    try:
        count, needs = _share(ray.cluster_resources(), len(servers) or workers, device)
        slots: list[str | None] = [*servers] if servers else [None] * min(count, len(jobs))
        worker = ray.remote(Worker).options(scheduling_strategy="SPREAD", **needs)
        yield from _feed(lambda server: worker.remote(work, server, patience), slots, jobs, patience)
    finally:
        ray.shutdown()


def _share(
    resources: dict[str, float], count: int | None, device: str | None
) -> tuple[int, dict[str, float]]:
    """How many workers to start, and what each reserves. Ray gives it that many threads."""
    gpus, cpus = int(resources.get("GPU", 0)), int(resources.get("CPU", 0))
    if gpus and device != "cpu":
        count = count or gpus
        return count, {"num_cpus": 1, "num_gpus": 1 / -(-count // gpus)}
    count = count or max(cpus // CPUS_PER_WORKER, 1)
    widest = int(max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]))
    return count, {"num_cpus": min(cpus // count, widest, CPUS_PER_WORKER)}


def _feed(start: Any, slots: list[str | None], jobs: list[Job], patience: float) -> Iterator[Outcome]:
    """Hands each worker its next job as it reports back.

    Ray's own actor restarts would keep a job waiting for a machine that may never return. Here the job
    goes to any living worker, while Ray looks for a place for the dead one's successor.
    """
    waiting, deaths = deque(jobs), Counter[str | None]()
    busy: dict[Any, tuple[Any, str | None, Job | None]] = {}
    idle: list[tuple[Any, str | None]] = []

    def hire(server: str | None) -> None:
        worker = start(server)
        busy[worker.ready.remote()] = (worker, server, None)

    for server in slots:
        hire(server)
    while waiting or any(job for _, _, job in busy.values()):
        if waiting and idle:
            job = waiting.popleft()
            try:
                data = None if isinstance(job.source, int) else read_bytes(job.source)
            except AvatarTexError as error:
                yield Outcome(job, error=str(error))
                continue
            worker, server = idle.pop()
            busy[worker.run.remote(Job(job.name, job.source, job.digest, data))] = (worker, server, job)
            continue
        working = any(job for _, _, job in busy.values())
        ready, _ = ray.wait(list(busy), timeout=None if working else patience)
        if not ready:
            raise AvatarTexError(
                "No worker is left. Check the servers and `ray status`, then run this again."
            )
        worker, server, held = busy.pop(ready[0])
        try:
            outcome = ray.get(ready[0])
        except RayTaskError as error:
            if not isinstance(error.cause, ServerLostError):
                raise error.cause from None
            _log.warning("%s Going on without it.", error.cause)
            waiting.extendleft([held] if held else [])
        except (RayActorError, OutOfMemoryError) as error:
            name = held.name if held else None
            deaths[name] += 1
            if held is None and deaths[None] >= ATTEMPTS * len(slots):
                raise AvatarTexError(
                    f"The workers cannot start. Install AvatarTex on every node.\n{error}"
                ) from None
            _log.warning("A worker died%s. Starting another.", f" on {held.label}" if held else "")
            ray.kill(worker)
            hire(server)
            if held and deaths[name] < ATTEMPTS:
                waiting.appendleft(held)
            elif held:
                yield Outcome(held, error=f"Its worker died {ATTEMPTS} times. It may need more memory.")
        else:
            idle.append((worker, server))
            if held:
                yield outcome
