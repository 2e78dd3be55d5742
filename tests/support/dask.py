"""A real Dask cluster on loopback, whose scheduler and workers are separate processes."""

import os
import socket
import subprocess
import sys

from support.cli import wait_until


class DaskCluster:
    """The processes start in `directory`, outside any project, and `env` is added to their environment.

    Entering starts the scheduler and `worker_count` workers. `wait_for_workers` must precede any use.
    """

    def __init__(self, directory, worker_count, env=None):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self.address = f"tcp://127.0.0.1:{self._port}"
        self.client = None
        self.workers = []
        self._directory = directory
        self._worker_count = worker_count
        self._env = {**os.environ, **(env or {})}
        self._scheduler = None

    def __enter__(self):
        self._scheduler = self._start_process("dask_scheduler", "--port", str(self._port))
        self._start_missing_workers()
        return self

    def __exit__(self, *_):
        if self.client:
            self.client.close()
        for process in (*self.workers, self._scheduler):
            process.kill()
            process.wait()

    def wait_for_workers(self):
        """Replace the workers that have exited, and wait until all are connected."""
        from distributed import Client

        self._start_missing_workers()
        self.client = self.client or Client(self.address, timeout=90, set_as_default=False)
        wait_until(lambda: len(self.client.nthreads()) == self._worker_count)

    def _start_missing_workers(self):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < self._worker_count:
            self.workers.append(
                self._start_process("dask_worker", self.address, "--nthreads", "1", "--no-nanny")
            )

    def _start_process(self, program, *args):
        command = [sys.executable, "-P", "-m", f"distributed.cli.{program}", *args, "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with (self._directory / "dask.log").open("a") as log:
            return subprocess.Popen(command, cwd=self._directory, env=self._env, stdout=log, stderr=log)
