from typing import Annotated

import typer

from rankq.cli.common import open_store


def worker(
    queues: Annotated[
        list[str] | None, typer.Argument(help="RQ queues, the most urgent first.  [default: rankq]")
    ] = None,
    burst: Annotated[bool, typer.Option("--burst", help="Stop when the queues are empty.")] = False,
    processes: Annotated[
        int | None, typer.Option(min=1, max=256, help="Run several; restart any that dies.")
    ] = None,
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Serve Prometheus metrics.")
    ] = None,
    metrics_host: Annotated[str, typer.Option(help="The address that serves them.")] = "127.0.0.1",
) -> None:
    """Answer jobs for every model."""
    from rankq.shared.store.jobs.layout import default_queue
    from rankq.worker.processes import run_worker, supervise
    from rankq.worker.tally import Tally

    store = open_store()
    queues = queues or [default_queue(store)]
    tallies = [Tally() for _ in range(processes or 1)]
    if metrics_port:
        from rankq.worker import monitoring

        monitoring.serve(metrics_host, metrics_port, queues, tallies)
    if processes:
        supervise(queues, burst, tallies)
    else:
        run_worker(queues, burst, tallies[0])
