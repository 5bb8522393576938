"""The console's routes."""

from isthmus.adapters.console import agents, approvals, run, runs, spend
from isthmus.adapters.console.assets import asset_routes
from isthmus.adapters.console.page_request import PageAccess
from isthmus.adapters.http.sessions import Sessions
from isthmus.adapters.http.site import Site
from isthmus.gateway.gateway import Gateway


def console_site(gateway: Gateway, sessions: Sessions) -> Site:
    route = PageAccess(gateway, sessions).route
    return Site(
        [
            *asset_routes(),
            route("GET", "", runs.runs_page),
            route("GET", "/", runs.runs_page),
            route("GET", "/runs/{id}", run.run_page),
            route("GET", "/runs/{id}/transcript", run.transcript),
            route("GET", "/runs/{id}/{holder}/{position}/{part}", run.run_file),
            route("POST", "/runs/{id}/reply", run.reply),
            route("POST", "/runs/{id}/follow-up", run.follow_up),
            route("POST", "/runs/{id}/cancel", run.cancel),
            route("GET", "/approvals", approvals.approvals_page),
            route("GET", "/approvals/{id}/{part}", approvals.approval_file),
            route("POST", "/approvals/{id}", approvals.decide),
            route("GET", "/spend", spend.spend_page),
            route("GET", "/agents", agents.agents_page),
            route("GET", "/agents/{name}", agents.agent_page),
            route("POST", "/agents/{name}", agents.try_agent),
        ]
    )
