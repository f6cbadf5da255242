"""Failures that are shown as one message, without a traceback."""


class UserError(Exception):
    """A mistake in the settings or the input. The message names the cause and the remedy."""


class RunError(Exception):
    """Valid work that could not be finished: a full disk, too little memory, a non-finite loss."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, after a checkpoint was written."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)
