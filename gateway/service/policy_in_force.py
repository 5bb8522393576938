"""The rules for a stored task, as the policies now stand."""

from isthmus.gateway.agents.admission import call_of
from isthmus.gateway.agents.catalog import Catalog
from isthmus.gateway.identity.callers import Caller
from isthmus.gateway.jobs.frame import HINTS, rerouted
from isthmus.gateway.policy.resolution import Effective
from isthmus.gateway.storage.tasks import TaskStore


async def policy_in_force(catalog: Catalog, store: TaskStore, caller: Caller, agent: str, task_id: str) -> Effective:
    """The task's log is read only if the rules depend on what it was called with."""
    policy = catalog.policy(caller, (agent,))
    if not policy.conditional:
        return policy
    task, steps = await store.task(task_id), await store.steps(task_id)
    history = (await store.views([task]))[0].history if task else []
    message = rerouted(steps) or next(iter(history), None)
    call = call_of(catalog.card(agent), message.parts if message else (), steps.get(HINTS))
    return catalog.policy(caller, (agent,), (catalog.verdicts(caller, agent, call),))
