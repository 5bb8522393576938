"""The console's routes."""

from isthmus.adapters.console import agents, approvals, run, runs, spend
from isthmus.adapters.console.access import PageAccess, no_such_page
from isthmus.adapters.console.assets import asset_routes
from isthmus.adapters.console.page_request import Resources
from isthmus.adapters.http.site import Site
from isthmus.gateway.gateway import Gateway


def console_site(gateway: Gateway, resources: Resources) -> Site:
    access = PageAccess(gateway, resources)
    route = access.route
    return Site(
        [
            *asset_routes(),
            access.signpost("/", "/console"),
            access.signpost("/oauth/sign-in/", "/oauth/sign-in"),
            access.signpost("/oauth/accounts/", "/oauth/accounts"),
            route("GET", "", runs.runs_page),
            route("GET", "/", runs.runs_page),
            route("GET", "/problems", runs.problems_page),
            route("GET", "/runs", runs.runs_page),
            route("GET", "/runs/{id}", run.run_page),
            route("GET", "/runs/{id}/transcript", run.transcript),
            route("GET", "/runs/{id}/{holder}/{position}/{part}", run.run_file),
            route("POST", "/runs/{id}/reply", run.reply),
            route("POST", "/runs/{id}/follow-up", run.follow_up),
            route("POST", "/runs/{id}/cancel", run.cancel),
            route("GET", "/approvals", approvals.approvals_page),
            route("GET", "/approvals/{id}", approvals.request_page),
            route("GET", "/approvals/{id}/{part}", approvals.approval_file),
            route("POST", "/approvals/{id}", approvals.decide),
            route("GET", "/decisions", approvals.decisions_page),
            route("GET", "/spend", spend.spend_page),
            route("GET", "/spend.csv", spend.spend_download),
            route("GET", "/agents", agents.agents_page),
            route("GET", "/agents/{name}", agents.agent_page),
            route("POST", "/agents/{name}", agents.try_agent),
            route("GET", "/{rest:path}", no_such_page),
        ]
    )
