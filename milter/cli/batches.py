"""Works through many messages a batch at a time, on several cores, in bounded memory.

If a worker process dies, PostsiftError is raised; no result is ever left out silently.
"""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from spam_model.errors import PostsiftError
from spam_model.mailboxes import StoredMessage

# Large enough to spread the cost of a hand-over or a commit, and short enough to wait for.
BATCH_MESSAGES = 200
BATCH_BYTES = 4 << 20
# One process reads for all the others, and cannot feed more than this.
MAX_WORKERS = 8

Batch = list[StoredMessage]
Result = TypeVar("Result")
Job = Callable[[Batch], Result]

_job: Job[Any]
"""Set in each worker. It is inherited through fork, so the model in it is shared, not copied."""


def batches(messages: Iterable[StoredMessage]) -> Iterator[Batch]:
    batch: Batch = []
    size = 0
    for message in messages:
        batch.append(message)
        size += len(message.raw)
        if len(batch) == BATCH_MESSAGES or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def map_batches(job: Job[Result], messages: Iterable[StoredMessage]) -> Iterator[Result]:
    """The result of `job` for each batch, in order."""
    waiting = batches(messages)
    first = list(islice(waiting, 2))
    workers = min(len(os.sched_getaffinity(0)), MAX_WORKERS)
    if workers == 1 or len(first) < 2:
        return map(job, chain(first, waiting))
    return _map_in_workers(job, chain(first, waiting), workers)


def _map_in_workers(job: Job[Result], waiting: Iterable[Batch], workers: int) -> Iterator[Result]:
    from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
    from multiprocessing import get_context

    under_way: deque[Future[Result]] = deque()
    try:
        with ProcessPoolExecutor(workers, get_context("fork"), _start_worker, (job,)) as pool:
            # The pool's own map would read all the mail before it gave a result.
            for batch in waiting:
                under_way.append(pool.submit(_work, batch))
                if len(under_way) > 2 * workers:
                    yield under_way.popleft().result()
            yield from (future.result() for future in under_way)
    except BrokenExecutor as error:
        raise PostsiftError("a worker process was killed; free some memory and retry") from error


def _start_worker(job: Job[Any]) -> None:
    from multiprocessing import parent_process
    from threading import Thread

    def end_with_parent() -> None:
        if parent := parent_process():
            parent.join()
        os._exit(1)

    global _job
    _job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    Thread(target=end_with_parent, daemon=True).start()


def _work(batch: Batch) -> Any:
    return _job(batch)
