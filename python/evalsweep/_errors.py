"""What the package raises."""


class EvalsweepError(Exception):
    """The base of this package's errors."""


class InputError(EvalsweepError, ValueError):
    """Bad usage or input, found before any call: exit status 2."""


class RunError(EvalsweepError):
    """Any other failure. What a run has paid for stays in its checkpoint."""


class IncompleteWarning(UserWarning):
    """The results are written, but units ended in `error` or were not run: exit status 3."""
