"""The errors whose message is written for the user. The command line prints them on one line."""


class InputError(ValueError):
    """A mistake in the input or the call (exit status 2). Says what was seen, where, and what to do."""


class UnreachableError(InputError):
    """An input cannot be used just now. That ends a job at its start; later on, the job waits."""


class JobError(RuntimeError):
    """The call was right, but the job cannot go on (exit status 1)."""
