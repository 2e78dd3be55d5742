"""The driver's connection to a Dask cluster. This module can be imported without Dask."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from evalpond.core.errors import BadInput, describe_exception

if TYPE_CHECKING:
    from distributed import Future

_CONNECT_TIMEOUT_SECONDS = 5


class DaskClient:
    """A blocking client that calls functions on the worker with a given address."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def get_threads_by_worker(self) -> dict[str, int]:
        """Return the thread count by worker address, or an empty dict if the scheduler is unreachable."""
        try:
            return dict(self._client.nthreads())
        except OSError, RuntimeError:
            return {}

    def submit_task(self, address: str, function: Callable[..., Any], *args: Any) -> Future[Any]:
        """Submit `function` as a Dask task, which waits for a free thread of the worker."""
        future: Future[Any] = self._client.submit(function, *args, workers=[address], pure=False)
        return future

    def call_worker(self, address: str, function: Callable[..., Any], *args: Any) -> Any:
        """Call `function` on the worker immediately, even if all its threads are busy."""
        return self._client.run(function, *args, workers=[address])[address]

    def run_setup_step(self, address: str, function: Callable[..., Any], *args: Any) -> None:
        """Like `call_worker`, for a step that must succeed before the run starts.

        Raises:
            BadInput: The call failed for any reason.
        """
        try:
            self.call_worker(address, function, *args)
        except BadInput as error:
            raise BadInput(f"the Dask worker {address} cannot execute this run: {error}") from None
        except Exception as error:
            raise BadInput(
                f"the Dask worker {address} cannot execute this run: {describe_exception(error)}. "
                "Install the same versions of Python, evalpond and Dask on it as on this machine."
            ) from None


@contextmanager
def connect_to_cluster(address: str) -> Iterator[DaskClient]:
    """Connect to the scheduler at `address`.

    Raises:
        BadInput: Dask is not installed, or the connection failed.
    """
    try:
        from prefect_dask.client import PrefectDaskClient
    except ImportError:
        raise BadInput("Dask is not installed. Install it with: pip install 'evalpond[dask]'") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # evalpond reports the failures itself.
    try:
        client = PrefectDaskClient(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise BadInput(
            f"cannot connect to a Dask scheduler at {address}: {describe_exception(error)}. "
            "Start one, or correct the address, which has the form tcp://HOST:8786."
        ) from None
    try:
        yield DaskClient(client)
    finally:
        client.close()
