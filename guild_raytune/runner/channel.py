"""Receives what `guild_raytune.report` and the integrations send from inside a trial."""

import contextlib
import json
import os
import selectors
import socket
from collections.abc import Callable
from typing import Any

from guild_raytune.client.connection import GO, RECEIVED, STOP


class Channel:
    """Several processes of a trial may connect. Each message is one line of JSON."""

    def __init__(
        self,
        address: str,
        selector: selectors.BaseSelector,
        receive: Callable[[list[dict[str, Any]]], None],
    ) -> None:
        self._address, self._selector, self._receive = address, selector, receive
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(address)
        self._listener.listen()
        self._listener.setblocking(False)
        self._partial: dict[socket.socket, bytes] = {}
        self._waiting: list[socket.socket] = []
        selector.register(self._listener, selectors.EVENT_READ, self._accept)

    @property
    def is_awaited(self) -> bool:
        return bool(self._waiting)

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        connection.setblocking(False)
        self._partial[connection] = b""
        self._selector.register(connection, selectors.EVENT_READ, lambda: self._read(connection))

    def _read(self, connection: socket.socket) -> bool:
        try:
            data = connection.recv(1 << 18)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self._selector.unregister(connection)
            del self._partial[connection]
            connection.close()
            return False
        *lines, self._partial[connection] = (self._partial[connection] + data).split(b"\n")
        messages = json.loads(b"[%b]" % b",".join(lines))
        self._receive(messages)
        self._waiting += [connection for message in messages if message.get("waits")]
        self._send([connection for message in messages if message.get("needs_receipt")], RECEIVED)
        return True

    def drain(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                self._accept()
        for connection in list(self._partial):
            while self._read(connection):
                pass

    def release(self) -> None:
        """Lets the processes that wait for the scheduler's decision go on."""
        waiting, self._waiting = self._waiting, []
        self._send(waiting, GO)

    def ask_to_stop(self) -> None:
        self._send(list(self._partial), STOP)

    def _send(self, connections: list[socket.socket], word: bytes) -> None:
        for connection in connections:
            with contextlib.suppress(OSError):
                connection.send(word)

    def close(self) -> None:
        for connection in (self._listener, *self._partial):
            connection.close()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._address)
