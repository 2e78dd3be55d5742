"""The exceptions that an evaluator raises when it cannot score an output."""

from evalpond.core.secrets import redact_message


class EvaluationError(Exception):
    """An evaluator error whose message is recorded without a class name.

    `is_permanent` means that a retry cannot succeed.
    """

    def __init__(self, message: str, *, is_permanent: bool = False) -> None:
        super().__init__(redact_message(message))
        self.is_permanent = is_permanent


class MissingOutputError(Exception):
    """There is no text to score. The score is 0 and never passes, whatever `negate` and `threshold` are."""
