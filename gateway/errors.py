"""What the core refuses, and why. Each message is written to be shown to a caller as it is."""

from typing import Literal

Failure = Literal["cost_cap", "budget", "run_limit", "guard", "denied", "refusal", "error"]
"""Why a task did not complete."""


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


class PaymentRequired(Forbidden):
    """The agent is sold, and the request came with no payment that will do."""

    def __init__(self, message: str, demand: dict[str, object]) -> None:
        super().__init__(message)
        self._demand = demand

    def demand(self, resource: str) -> dict[str, object]:
        """How to pay, in the form of x402. `resource` is the URL that was asked for."""
        return {**self._demand, "resource": {"url": resource}}


class Unknown(Refusal):
    """It does not exist, or the caller may not know that it does."""


class UnknownAgent(Unknown):
    """No card has this name, or the caller may not use it."""

    def __init__(self, name: str) -> None:
        super().__init__(f'There is no agent named "{name[:100]}".')


class UnknownTask(Unknown):
    """No task has this id, or it is somebody else's."""

    def __init__(self, task_id: str) -> None:
        super().__init__(f'There is no task "{task_id[:100]}".')


class WrongState(Refusal):
    """The task's state does not allow this."""


class NotCancelable(WrongState):
    """The task has already ended."""


class RateLimited(Refusal):
    """The caller has started too many runs."""

    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__(f"{message} Try again in {retry_after} s.")
        self.retry_after = retry_after


class Unavailable(Refusal):
    """The gateway cannot take the request now, usually because it cannot store it."""


class Stopped(Exception):
    """Ends the task that raises it. It is `rejected` if nothing had run yet, else `failed`, unless `ran` says which."""

    def __init__(self, reason: Failure, message: str, *, ran: bool | None = None) -> None:
        super().__init__(message)
        self.reason: Failure = reason
        self.ran = ran


class NotConnected(Stopped):
    """A remote is called as each user, and this one has no account there that will do. A task waits for one."""

    def __init__(self, card: str, message: str, *, url: str | None = None) -> None:
        super().__init__("denied", f"{message} Open {url} to connect." if url else message)
        self.card = card
        self.why = message
        self.url = url
        """Where the caller can connect. Without one, there is nothing to wait for."""


class Unreachable(Stopped):
    """A remote is down, so that other calls to it would fail too."""

    def __init__(self, message: str, cause: str, *, ran: bool | None = None) -> None:
        super().__init__("error", message, ran=ran)
        self.cause = cause
        """Unlike the message, it has nothing of any one call."""


def unexpected(agent: str, task_id: str) -> Stopped:
    """For an exception whose text may hold anything, and so stays in the log."""
    text = f'"{agent}" failed unexpectedly. The gateway\'s log has the cause, under task {task_id}.'
    return Stopped("error", text, ran=True)
