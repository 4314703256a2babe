"""Dask's dashboard, set up when it is first visited: importing Bokeh takes a fifth of a short run."""

from importlib import import_module
from typing import Any

from distributed.http.routing import RoutingApplication
from distributed.http.utils import get_handlers


def serve_on_demand(scheduler: Any) -> None:
    """For a scheduler in this process that was started with `dashboard=False`. Its web server already listens."""
    application = scheduler.http_application

    def first_visit(request: Any, **options: Any) -> Any:
        del application.find_handler
        try:
            plots = import_module("distributed.dashboard.scheduler")
        except ImportError:
            advice = get_handlers(scheduler, ["distributed.http.scheduler.missing_bokeh"])
            application.add_application(RoutingApplication(advice))
        else:
            plots.connect(application, scheduler.http_server, scheduler, prefix="/")
        return application.find_handler(request, **options)

    application.find_handler = first_visit
