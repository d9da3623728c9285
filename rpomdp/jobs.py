"""Run independent jobs in this process, on the local cores or on a Dask cluster. One that fails stops no other."""

import atexit
import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from typing import Any, NamedTuple

from posg.errors import InputError, TooLargeError, brief, missing_extra, whole
from rpomdp import __version__
from solvers.budget import Budget

MAX_WORKERS = 1024
CONNECT_SECONDS = 10
POLL_SECONDS = 0.5  # between looks at the clock, and at a cluster that may have grown
WIND_DOWN_SECONDS = 5.0  # for the local workers to hand over what they have
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), "1"
)


class Failure(NamedTuple):
    """What a job gives in place of its answer."""

    message: str
    too_large: bool = False


def failure_of(error: Exception) -> Failure:
    """The message of an error of ours, and of any other its type too."""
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


def _without_number(function: Callable[[Any], Any], numbered: tuple[int, Any]) -> Any:
    return function(numbered[1])


def _start_worker(lifeline: Any, go_ahead: Any) -> None:
    """A worker leaves Ctrl-C to the main process, which holds the other end of both pipes and never writes to them.

    When `go_ahead` closes, its solvers return their bounds so far. When `lifeline` does, even by a kill, it ends.
    """

    def wait_until_closed(pipe: Any) -> None:
        with suppress(EOFError, OSError):
            pipe.recv()

    def end_with_main() -> None:
        wait_until_closed(lifeline)
        os._exit(1)

    def interrupt_solvers() -> None:
        wait_until_closed(go_ahead)
        while True:  # the job in hand may not have reached its solver yet
            Budget.interrupt_all("the user")
            time.sleep(POLL_SECONDS / 5)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    atexit.register(gc.freeze)  # the main process waits for this one, which need not take its objects apart
    for watch in (end_with_main, interrupt_solvers):
        threading.Thread(target=watch, daemon=True).start()


class _LocalCores:
    """Each worker is a pool of its own, since a process that dies takes all the jobs of its pool with it.

    loky's workers do not import the user's script, which thus needs no `if __name__ == "__main__"`.
    """

    def __init__(self, count: int) -> None:
        from multiprocessing import Pipe

        self.count = count
        self.last_jobs: dict[Any, Future[Any]] = {}  # by pool
        self.lifeline = Pipe(duplex=False)  # (the workers' end, ours)
        self.go_ahead = Pipe(duplex=False)

    def capacity(self) -> int:
        return self.count

    def submit(self, *call: Any) -> Future[Any]:
        from loky import BrokenProcessPool, ProcessPoolExecutor

        idle = [pool for pool, last in self.last_jobs.items() if last.done()]
        for pool in idle:
            try:
                self.last_jobs[pool] = pool.submit(*call)
                return self.last_jobs[pool]
            except BrokenProcessPool:
                del self.last_jobs[pool]
                pool.shutdown(kill_workers=True)
        pipes = (self.lifeline[0], self.go_ahead[0])
        pool = ProcessPoolExecutor(1, initializer=_start_worker, initargs=pipes, env=_ONE_THREAD)
        self.last_jobs[pool] = pool.submit(*call)
        return self.last_jobs[pool]

    def interrupt(self) -> float:
        """Tell the workers to stop solving. Returns the seconds to wait for their answers."""
        self.go_ahead[1].close()
        return WIND_DOWN_SECONDS

    def close(self) -> None:
        """The workers end side by side, since Python takes a while to exit."""
        closing = [
            threading.Thread(target=pool.shutdown, kwargs={"kill_workers": not last.done()})
            for pool, last in self.last_jobs.items()
        ]
        for thread in closing:
            thread.start()
        for thread in closing:
            thread.join()
        for end in (*self.lifeline, *self.go_ahead):
            end.close()


class _DaskCluster:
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

    def interrupt(self) -> float:
        """Dask cannot reach into a running job, so there is nothing to wait for."""
        return 0.0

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
        self.workers = workers
        self.scheduler = scheduler
        self._running: dict[Future[Any], Any] = {}  # the job of each
        self._place: _LocalCores | _DaskCluster | None = None

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        if self._place:
            self._place.close()

    def _opened(self) -> _LocalCores | _DaskCluster:
        if not self._place:
            from loky import cpu_count  # it heeds a container's quota

            self._place = _DaskCluster(self.scheduler) if self.scheduler else _LocalCores(self.workers or cpu_count())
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

    def in_order(
        self, function: Callable[[Any], Any], jobs: Iterable[Any], check: Callable[[], None]
    ) -> Generator[tuple[Any, Any], None, None]:
        """As `run`, but in the order of the jobs. Closing it waits for those in hand, so that the workers are free."""
        is_wanted = True
        numbered = enumerate(takewhile(lambda _: is_wanted, jobs))
        finished = self.run(partial(_without_number, function), numbered, check)
        early = {}
        due = 0
        for (number, job), answer in finished:
            early[number] = (job, answer)
            while due in early:
                try:
                    yield early.pop(due)
                except GeneratorExit:
                    is_wanted = False
                    deque(finished, maxlen=0)
                    raise
                due += 1

    def wind_down(self) -> Iterator[tuple[Any, Any]]:
        """After `check` has ended a run: the jobs in hand that can still answer, with their bounds so far."""
        if self._place is None:
            return
        for future in wait(self._running, self._place.interrupt()).done:
            job = self._running.pop(future)
            if not (future.cancelled() or future.exception()):
                yield job, future.result()

    def _finished(
        self, function: Callable[[Any], Any], jobs: Iterator[Any], check: Callable[[], None]
    ) -> Iterator[tuple[Any, Future[Any]]]:
        """Keep every worker busy, and yield each job with its future once that is done."""
        running = self._running = {}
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
