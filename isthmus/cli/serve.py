"""`isthmus serve`."""

import socket
from typing import Annotated

import typer

from isthmus.cli.opening import HomeOption, load
from isthmus.loop import execute
from isthmus.terminal import fail


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 takes any free one.")] = 8700,
    workers: Annotated[int, typer.Option(min=1, max=64, help="How many processes serve.")] = 1,
    home: HomeOption = None,
) -> None:
    """Serve A2A, MCP and the console."""
    loaded, listener = load(home), _listen(host, port)
    if workers > 1:
        from isthmus.cli.workers import supervise

        raise typer.Exit(supervise(loaded.path, listener, workers, loaded.catalog.settings.shutdown_seconds))

    from isthmus.server import run_server

    execute(run_server(loaded, listener))


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        cause = (error.strerror or "it is not available").partition(" (")[0]
        fail(f"Cannot listen on {host}:{port}: {cause}. Choose another with --host or --port.")


def register(app: typer.Typer) -> None:
    app.command()(serve)
