"""Servers on loopback, such as an S3 server, which run in the test's own process."""

import logging
import threading
from contextlib import contextmanager

from moto.server import create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Response


class S3:
    """A WSGI application that is moto's S3, and that fails a number of requests once an outage begins."""

    def __init__(self):
        self._moto = create_backend_app("s3")
        self._lock = threading.Lock()  # moto may list or read an object that another thread is replacing.
        self.outage_at = None
        """The end of the path whose upload begins an outage."""
        self.failures_left = 0
        self.outage_requests = 0

    def __call__(self, environ, start_response):
        with self._lock:
            if self.outage_at and environ["REQUEST_METHOD"] == "PUT" and environ["PATH_INFO"].endswith(self.outage_at):
                self.outage_at, self.failures_left = None, self.outage_requests
            if self.failures_left > 0:
                self.failures_left -= 1
                return Response("The server is down", 503)(environ, start_response)
            return list(self._moto(environ, start_response))


@contextmanager
def serving(application):
    """Serve a WSGI application on a free port of the loopback interface, and yield its address as HOST:PORT."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield f"127.0.0.1:{server.port}"
    finally:
        server.shutdown()
        server.server_close()
