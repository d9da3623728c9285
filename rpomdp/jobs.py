"""Run independent jobs in this process, on the local cores or on a Dask cluster. One that fails stops no other."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from posg.errors import InputError, TooLargeError, brief, missing_extra, whole
from rpomdp import __version__

MAX_WORKERS = 1024
CONNECT_SECONDS = 10
POLL_SECONDS = 0.5  # between looks at the clock, and at a cluster that may have grown
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


class Failure(NamedTuple):
    """What a job gives in place of its answer."""

    message: str
    too_large: bool = False


def failure_of(error: Exception) -> Failure:
    if isinstance(error, MemoryError):
        return Failure("out of memory", too_large=True)
    if isinstance(error, InputError):
        return Failure(str(error), isinstance(error, TooLargeError))
    return Failure(f"{type(error).__name__}: {error}")


def _attempt(version: str, function: Callable[[Any], Any], job: Any) -> Any:
    if version != __version__:
        return Failure(f"the worker has rpomdp {__version__}, not {version}")
    try:
        return function(job)
    except Exception as error:
        return failure_of(error)


def _serve(lifeline: Any) -> None:
    """A worker leaves Ctrl-C to the main process, and ends when that does, even if it was killed."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class _Cores:
    """Each worker is a pool of its own, since a process that dies takes all the jobs of its pool with it.

    loky's workers do not import the user's script, which thus needs no `if __name__ == "__main__"`.
    """

    def __init__(self, count: int) -> None:
        from multiprocessing import Pipe

        self.count, self.pools, self.lifeline = count, dict[Any, Future[Any]](), Pipe(duplex=False)

    def capacity(self) -> int:
        return self.count

    def submit(self, *call: Any) -> Future[Any]:
        from loky import BrokenProcessPool, ProcessPoolExecutor

        for pool in [pool for pool, last in self.pools.items() if last.done()]:
            try:
                self.pools[pool] = pool.submit(*call)
                return self.pools[pool]
            except BrokenProcessPool:
                del self.pools[pool]
                pool.shutdown(kill_workers=True)
        pool = ProcessPoolExecutor(1, initializer=_serve, initargs=self.lifeline[:1], env=_ONE_THREAD)
        self.pools[pool] = pool.submit(*call)
        return self.pools[pool]

    def close(self) -> None:
        for pool, last in self.pools.items():
            pool.shutdown(kill_workers=not last.done())
        for end in self.lifeline:
            end.close()


class _Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise missing_extra("a Dask scheduler", "dask") from None
        self.address = address
        try:
            self.client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {brief(address)}: {error}") from None
        self.executor = self.client.get_executor(pure=False)

    def capacity(self) -> int:
        """A job for each thread and no more, since Dask blames a worker's death on all the jobs that it holds."""
        with suppress(OSError, RuntimeError):
            if self.client.status == "running":
                return max(1, sum(self.client.nthreads().values()))
        raise self._lost()

    def submit(self, *call: Any) -> Future[Any]:
        from distributed.client import ClosedClientError

        try:
            future: Future[Any] = self.executor.submit(*call)
        except ClosedClientError:
            raise self._lost() from None
        return future

    def _lost(self) -> InputError:
        return InputError(f"the connection to the scheduler at {self.address} was lost")

    def close(self) -> None:
        self.client.close()


class Runner:
    """A context manager. `workers` counts local processes: by default one for each core, and with 0 none at all.

    No process is started, and no connection made, before there is a job.
    """

    def __init__(self, workers: int | None = None, scheduler: str | None = None) -> None:
        if workers is not None and scheduler is not None:
            raise InputError("give a number of local workers or a scheduler, not both")
        if workers is not None:
            whole("the number of workers", workers, 0, MAX_WORKERS)
        if scheduler is not None and not (isinstance(scheduler, str) and scheduler.strip()):
            raise InputError(f"the scheduler must be an address such as tcp://HOST:8786, not {brief(scheduler)}")
        self.workers, self.scheduler = workers, scheduler
        self._place: _Cores | _Cluster | None = None

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        if self._place:
            self._place.close()

    def _opened(self) -> _Cores | _Cluster:
        if not self._place:
            from loky import cpu_count  # it heeds a container's quota

            self._place = _Cluster(self.scheduler) if self.scheduler else _Cores(self.workers or cpu_count())
        return self._place

    def run(
        self, function: Callable[[Any], Any], jobs: Iterable[Any], check: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[Any, Any]]:
        """Each job with `function(job)` or a Failure, as they finish. `check` may raise, to end the wait.

        A job whose worker died is tried once more at the end, alone, as others may have taken the memory.
        """
        if self.workers == 0:
            for job in jobs:
                check()
                yield job, _attempt(__version__, function, job)
            return
        lost = []
        for job, future in self._finished(function, iter(jobs), check):
            if future.cancelled() or future.exception():
                lost.append(job)
            else:
                yield job, future.result()
        for job in lost:
            [(_, future)] = self._finished(function, iter([job]), check)
            if future.cancelled():
                yield job, Failure("the scheduler cancelled it")
            elif error := future.exception():
                yield job, Failure(f"its worker died, perhaps for lack of memory ({type(error).__name__})")
            else:
                yield job, future.result()

    def _finished(
        self, function: Callable[[Any], Any], jobs: Iterator[Any], check: Callable[[], None]
    ) -> Iterator[tuple[Any, Future[Any]]]:
        running: dict[Future[Any], Any] = {}
        waiting = list(islice(jobs, 1))
        while waiting or running:
            check()
            place = self._opened()
            room = place.capacity()
            while waiting and len(running) < room:
                running[place.submit(_attempt, __version__, function, waiting[0])] = waiting[0]
                waiting = list(islice(jobs, 1))
            for future in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                yield running.pop(future), future
