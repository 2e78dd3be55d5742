"""The signal with which a caller interrupts a run."""

from collections.abc import Callable

# Calls in flight are already paid for, so an interrupted run waits this long for their outputs.
INTERRUPT_GRACE_SECONDS = 3


class StopSignal:
    """A request to interrupt a run. It can be set from any thread, even before the run starts."""

    def __init__(self) -> None:
        self.is_set = False
        self._listeners: list[Callable[[], None]] = []

    @property
    def has_listeners(self) -> bool:
        """Whether a run has started and will react to `set`."""
        return bool(self._listeners)

    def set(self) -> None:
        """Set the signal and call every listener on the current thread."""
        self.is_set = True
        for listener in self._listeners:
            listener()

    def add_listener(self, listener: Callable[[], None]) -> None:
        """Call `listener` when the signal is set, or immediately if it is already set.

        `listener` must be thread-safe and idempotent: a concurrent `set` can cause a second call.
        """
        self._listeners.append(listener)
        if self.is_set:
            listener()
