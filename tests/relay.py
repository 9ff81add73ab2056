"""A loopback link between a client and a broker that can be slow, stall, or drop everything."""

import asyncio
import contextlib
import threading
import time


class Relay:
    def __init__(self, to_port, delay_s=0.0, bytes_per_s=None):
        """`delay_s` is each way."""
        self.state = "open"  # or "stalled": bytes wait; or "dropping": they vanish, and their connection is dead
        self.bytes_up = 0
        self._to_port, self._delay_s, self._bytes_per_s = to_port, delay_s, bytes_per_s
        self._loop = asyncio.new_event_loop()

    def __enter__(self):
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        starting = asyncio.start_server(self._join, "127.0.0.1", 0)
        self._server = asyncio.run_coroutine_threadsafe(starting, self._loop).result()
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    def __exit__(self, *_):
        async def close():
            self._server.close()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _join(self, from_client, to_client):
        with contextlib.closing(to_client), contextlib.suppress(OSError, asyncio.CancelledError):
            from_broker, to_broker = await asyncio.open_connection("127.0.0.1", self._to_port)
            with contextlib.closing(to_broker):
                up, down = asyncio.Queue(), asyncio.Queue()
                readers = [
                    asyncio.create_task(self._read(*way)) for way in ((from_client, up, 1), (from_broker, down, 0))
                ]
                writers = [asyncio.create_task(self._write(*way)) for way in ((up, to_broker), (down, to_client))]
                await asyncio.wait(writers, return_when=asyncio.FIRST_COMPLETED)
                for task in readers + writers:
                    task.cancel()

    async def _read(self, reader, queue, counts):
        with contextlib.suppress(OSError):
            while chunk := await reader.read(1 << 16):
                self.bytes_up += counts * len(chunk)
                queue.put_nowait((time.monotonic() + self._delay_s, chunk))
        queue.put_nowait((time.monotonic() + self._delay_s, b""))

    async def _write(self, queue, writer):
        while True:
            due_s, chunk = await queue.get()
            await asyncio.sleep(
                max(due_s - time.monotonic(), len(chunk) / self._bytes_per_s if self._bytes_per_s else 0)
            )
            dropped = self.state == "dropping"
            while self.state != "open":
                await asyncio.sleep(0.02)
            if dropped or not chunk:
                return
            writer.write(chunk)
