"""`isthmus serve`."""

from typing import Annotated

import typer

from isthmus.cli.terminal import HomeOption, execute, load


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on; 0 takes any free one.")] = 8700,
    home: HomeOption = None,
) -> None:
    """Serve A2A, MCP and the console."""
    loaded = load(home)

    from isthmus.server import listen, run_server

    execute(run_server(loaded, listen(host, port)))


def register(app: typer.Typer) -> None:
    app.command()(serve)
