"""Why a task cannot take a reply."""

from isthmus.gateway.errors import WrongState
from isthmus.gateway.tasks.task import Task


def not_waiting(task: Task) -> WrongState:
    name = f'Task "{task.alias or task.id}"'
    if task.state.finished:
        return WrongState(f"{name} has already ended: it is {task.state}. To go on, start a new task in its context.")
    if task.status.waiting and task.status.waiting.approval:
        return WrongState(f"{name} waits for an approval, which a reply cannot give. An approver must decide it.")
    if task.state.paused:
        return WrongState(f"{name} has asked another question since. Read it, then reply.")
    return WrongState(f"{name} is working and has asked nothing. Wait for it, or cancel it.")
