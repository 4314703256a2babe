"""Dask's dashboard, set up on its first visit because importing Bokeh takes a fifth of a short run."""

from importlib import import_module
from typing import Any

from distributed.http.routing import RoutingApplication
from distributed.http.utils import get_handlers


def serve_on_demand(scheduler: Any) -> None:
    """Make a scheduler's web server load the dashboard when its first request arrives.

    The scheduler must be in this process and have been started with `dashboard=False`, which still starts the web
    server. Dask has no public option for this, so the server's `find_handler` is replaced until that request. If
    Bokeh is missing, the server shows Dask's page on how to install it.
    """
    application = scheduler.http_application

    def set_up_and_find_handler(request: Any, **options: Any) -> Any:
        del application.find_handler
        try:
            dashboard = import_module("distributed.dashboard.scheduler")
        except ImportError:
            handlers = get_handlers(scheduler, ["distributed.http.scheduler.missing_bokeh"])
            application.add_application(RoutingApplication(handlers))
        else:
            dashboard.connect(application, scheduler.http_server, scheduler, prefix="/")
        return application.find_handler(request, **options)

    application.find_handler = set_up_and_find_handler
