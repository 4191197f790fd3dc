"""A relay in front of a test's own Redis, which loses replies."""

import contextlib
import socket
import threading

from redis.connection import parse_url


class LossyRelay:
    """Use in a `with`."""

    def __init__(self, redis_url):
        self._target = redis_url
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._losing, self._times, self.lost = None, 0, 0

    def __enter__(self):
        self._place = parse_url(self._target)
        login = f":{self._place['password']}@" if self._place.get("password") else ""
        self.url = f"redis://{login}127.0.0.1:{self._listener.getsockname()[1]}/{self._place.get('db', 0)}"
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def lose(self, to, meanwhile=lambda: None, silently=False, times=1):
        """The next commands with the bytes `to` reach Redis, and their replies do not come back."""
        self._losing, self._meanwhile, self._silently, self._times = to, meanwhile, silently, times

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                if "path" in self._place:
                    far = socket.socket(socket.AF_UNIX)
                    far.connect(self._place["path"])
                else:
                    far = socket.create_connection((self._place["host"], self._place["port"]))
                marked = threading.Event()
                for target, ends in ((self._commands, (near, far)), (self._replies, (far, near))):
                    threading.Thread(target=self._pass_on, args=(target, *ends, marked), daemon=True).start()

    def _pass_on(self, copy, source, sink, marked):
        with source, contextlib.suppress(OSError):
            copy(source, sink, marked)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def _commands(self, source, sink, marked):
        while data := source.recv(1 << 20):
            if self._times and self._losing in data:
                marked.set()
            sink.sendall(data)

    def _replies(self, source, sink, marked):
        while data := source.recv(1 << 20):
            if not marked.is_set() or data.startswith(b"-NOSCRIPT"):
                sink.sendall(data)
                continue
            self._times, self.lost = self._times - 1, self.lost + 1
            self._meanwhile()
            if not self._silently:
                return
