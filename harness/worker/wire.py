"""Messages between the harness and a worker: a JSON header, then each array's raw bytes."""

from __future__ import annotations

import json
import socket
import struct
from typing import Any, Callable

import numpy as np

_LENGTH = struct.Struct("!I")
_BLOCK = 1 << 17


def send(channel: socket.socket, message: dict[str, Any]) -> None:
    blocks = []

    def describe(array: Any) -> dict[str, Any]:
        blocks.append(array.tobytes())
        return {"__array__": array.dtype.str, "shape": array.shape, "bytes": len(blocks[-1])}

    header = json.dumps(message, default=describe).encode()
    channel.sendall(b"".join([_LENGTH.pack(len(header)), header, *blocks]))


def receive(
    channel: socket.socket, while_waiting: Callable[[], None] = lambda: None, ahead: bytearray | None = None
) -> dict[str, Any]:
    """`while_waiting` runs whenever the channel's timeout passes, and may raise. EOFError if it closes.

    With `ahead`, it reads all that has come, and keeps there what belongs to later messages.
    """
    waiting = bytearray() if ahead is None else ahead

    def read(count: int) -> bytearray:
        while len(waiting) < count:
            try:
                block = channel.recv(min(count - len(waiting), _BLOCK) if ahead is None else _BLOCK)
            except socket.timeout:
                while_waiting()
                continue
            if not block:
                raise EOFError
            waiting.extend(block)
        data = waiting[:count]
        del waiting[:count]
        return data

    def restore(fields: dict[str, Any]) -> Any:
        if "__array__" not in fields:
            return fields
        return np.frombuffer(read(fields["bytes"]), fields["__array__"]).reshape(fields["shape"])

    message: dict[str, Any] = json.loads(read(_LENGTH.unpack(read(_LENGTH.size))[0]), object_hook=restore)
    return message
