"""What the core refuses, and why. Each message is written to be shown to a caller as it is."""


class Refusal(Exception):
    """A request that was not carried out. Each protocol turns the subclass into its own error."""


class Invalid(Refusal):
    """The request is malformed."""


class TooLarge(Invalid):
    """The request is past one of the hard limits."""


class Unauthenticated(Refusal):
    """The token is missing, unknown, expired or revoked."""


class Forbidden(Refusal):
    """The caller can see the thing but may not do this to it."""


class UnknownAgent(Refusal):
    def __init__(self, name: str) -> None:
        super().__init__(f'There is no agent named "{name[:100]}".')


class UnknownTask(Refusal):
    def __init__(self, task_id: str) -> None:
        super().__init__(f'There is no task "{task_id[:100]}".')


class WrongState(Refusal):
    """The task's state does not allow this."""


class NotCancelable(WrongState):
    """The task has already ended."""


class RateLimited(Refusal):
    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__(f"{message} Try again in {retry_after} s.")
        self.retry_after = retry_after


class Unavailable(Refusal):
    """The gateway cannot take the request now, usually because it cannot store it."""
