"""A limit on the number of concurrent jobs, shared by the shards of an experiment."""

import asyncio
import errno
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)

type Job = Callable[[], Coroutine[Any, Any, None]]


class BoundedTaskPool:
    """A pool of at most `size` tasks. It spans shards, so one shard's slowest jobs do not delay the next."""

    def __init__(self, size: int) -> None:
        self._free_slots = asyncio.Semaphore(size)
        self._submit_lock = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()

    async def run_jobs(self, jobs: Iterable[Job], stop_session: Callable[[str], None]) -> None:
        """Run `jobs`. If one raises, skip those that have not started, wait for the others, and re-raise.

        Args:
            jobs: Consumed lazily, after the jobs of earlier callers, so a waiting shard uses no memory.
            stop_session: Called with the reason if a job finds the disk full. Otherwise the queued calls
                would be paid for, and their outputs lost.
        """
        errors: list[Exception] = []

        async def run_job(job: Job) -> None:
            # On an exception, the task group would cancel the other jobs, whose calls are already paid for.
            try:
                if not errors:
                    await job()
            except Exception as error:
                errors.append(error)
                if isinstance(error, OSError) and error.errno in _DISK_FULL_ERRNOS:
                    stop_session("the disk is full.")

        async with asyncio.TaskGroup() as task_group, self._submit_lock:
            for job in jobs:
                await self._free_slots.acquire()
                task = task_group.create_task(run_job(job))
                self._tasks.add(task)
                task.add_done_callback(self._release_slot)
        if errors:
            raise errors[0]

    def cancel_all(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _release_slot(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._free_slots.release()
