"""Why a task cannot take a reply."""

from isthmus.gateway.errors import WrongState
from isthmus.gateway.tasks.task import Task


def check_seen(task: Task, question_id: str) -> None:
    """Raises unless the task stands where it did when a reply was written: at that question, or working if at none."""
    if task.state.running and question_id:
        raise WrongState("That question has been answered since you began, so your reply was not sent.")
    if task.question_id not in ("", question_id):
        raise WrongState("The agent has asked something since you began. Read it, then send your reply.")
    if task.state.paused and not task.question_id:
        raise WrongState("The run has paused since you began, so your message was not sent.")


def not_waiting(task: Task) -> WrongState:
    name = f'Task "{task.alias or task.id}"'
    if task.state.finished:
        return WrongState(f"{name} has already ended: it is {task.state}. To go on, start a new task in its context.")
    if task.status.waiting and task.status.waiting.approval:
        return WrongState(f"{name} waits for an approval, which a reply cannot give. An approver must decide it.")
    if task.state.paused:
        return WrongState(f"{name} has asked another question since. Read it, then reply.")
    return WrongState(f"{name} is working and has asked nothing. Wait for it, or cancel it.")
