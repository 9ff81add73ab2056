"""Serving the console from a thread. It has no logins, so it listens on loopback only."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from spanward.errors import InputError
from spanward_cloud.board import Board
from spanward_cloud.console.app import make_app

log = logging.getLogger(__name__)


@contextmanager
def serving(board: Board, folder: Path, port: int) -> Iterator[None]:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"the console cannot use port {port}: set another console_port in [cloud]") from error
    config = uvicorn.Config(make_app(board, folder), log_config=None, log_level="warning", timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="console")
    log.info("Console at http://127.0.0.1:%d", listener.getsockname()[1])
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
