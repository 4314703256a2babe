"""The connections of a local cluster, which only the processes that hold the run's key can make or accept.

Dask runs any code that reaches it, and every user of a host can reach its loopback interface. So both ends of each TCP
connection prove that they have the key before Dask reads a message. After that the connection is plain TCP, because
other users cannot read or alter loopback traffic. Dask's own remedy is TLS, which would slow down the start and every
message.
"""

import asyncio
import hmac
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed.comm import Comm, CommClosedError
from distributed.comm.registry import backends
from distributed.comm.tcp import TCPBackend, TCPConnector, TCPListener
from tornado.iostream import IOStream

PROTOCOL = "mdflow"
"""The scheme of the cluster's addresses, as in mdflow://127.0.0.1:40000."""
KEY_BYTES = 32
"""The length of a key, which is also that of a challenge and of a proof."""

_GREETING = PROTOCOL.encode()
"""The first bytes that a caller sends. Any other program is turned away before it is sent anything."""
_TIMEOUT_SECONDS = 30


@contextmanager
def connections_keyed_with(key: bytes) -> Iterator[None]:
    """Let Dask use `PROTOCOL` in this process, with peers that have the same key."""
    backends[PROTOCOL] = _Backend(key)
    try:
        yield
    finally:
        del backends[PROTOCOL]


async def _exchange_proofs(stream: IOStream, key: bytes) -> bool:
    """Prove to the other end that this one has the key, and return whether it proves the same.

    A proof signs the receiver's random challenge and the addresses of the sender and the receiver. So it cannot be used
    again, sent back, or passed on by a stranger who has taken over the port of a dead worker.
    """
    here, there = stream.socket.getsockname(), stream.socket.getpeername()

    def proof(challenge: bytes, sender: object, receiver: object) -> bytes:
        return hmac.digest(key, challenge + f"{sender}{receiver}".encode(), "sha256")

    challenge = secrets.token_bytes(KEY_BYTES)
    await stream.write(challenge)
    await stream.write(proof(await stream.read_bytes(KEY_BYTES), here, there))
    return hmac.compare_digest(await stream.read_bytes(KEY_BYTES), proof(challenge, there, here))


async def _authenticate(stream: IOStream, key: bytes, *, calling: bool) -> bool:
    """Return whether the other end of a new connection has the key. If it has not, close the connection."""
    trusted = False
    try:
        with suppress(OSError):  # The other end has closed the connection, or has not answered in time.
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                stream.set_nodelay(True)
                if calling:
                    await stream.write(_GREETING)
                if calling or await stream.read_bytes(len(_GREETING)) == _GREETING:
                    trusted = not stream.closed() and await _exchange_proofs(stream, key)
    finally:
        if not trusted:
            stream.close()
    return trusted


class _Connector(TCPConnector):
    prefix = f"{PROTOCOL}://"

    def __init__(self, key: bytes) -> None:
        self._key = key

    async def connect(self, address: str, deserialize: bool = True, **options: Any) -> Comm:
        comm = await super().connect(address, deserialize, **options)
        if not await _authenticate(comm.stream, self._key, calling=True):
            raise CommClosedError(f"{self.prefix}{address} has not shown that it belongs to this run")
        return comm


class _Listener(TCPListener):
    prefix = f"{PROTOCOL}://"

    def __init__(self, key: bytes, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._key = key

    async def _prepare_stream(self, stream: IOStream, address: str) -> IOStream | None:
        """Return the stream if Dask may read from it. This is where Dask's own TLS listener checks its peer."""
        return stream if await _authenticate(stream, self._key, calling=False) else None


class _Backend(TCPBackend):
    def __init__(self, key: bytes) -> None:
        self._key = key

    def get_connector(self) -> _Connector:
        return _Connector(self._key)

    def get_listener(self, *arguments: Any, **options: Any) -> _Listener:
        return _Listener(self._key, *arguments, **options)
