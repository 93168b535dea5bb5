from typing import Annotated

import typer


def serve(
    host: Annotated[
        str, typer.Option(envvar="RANKQ_HOST", help="Any address but loopback needs RANKQ_API_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(envvar="PORT", min=0, max=65535, help="0 takes a free one.")] = 8000,
) -> None:
    """Serve the HTTP API and the console."""
    from rankq.client.asynchronous import AsyncClient
    from rankq.http import server
    from rankq.shared.store import connection

    server.serve(host, port, connection.connect(), AsyncClient())
