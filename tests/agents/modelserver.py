"""A server on loopback that speaks OpenAI's Chat Completions protocol and replies from a script."""

import contextlib
import dataclasses
import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_ids = itertools.count(1)


@dataclasses.dataclass
class Answer:
    """Waits for `gate`, if there is one. Without a body it hangs up; a list is sent as server-sent events."""

    body: dict | list | None
    status: int = 200
    headers: dict = dataclasses.field(default_factory=dict)
    gate: threading.Event | None = None


def _completion(message, finish_reason):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13}
    return Answer(
        {"id": "c", "object": "chat.completion", "created": 1, "model": "scripted", "choices": [choice], "usage": usage}
    )


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)


def says(content, finish_reason="stop"):
    return _completion({"content": _text(content)}, finish_reason)


def calls(*wanted):
    """Each is a tool's name and its arguments."""
    made = [
        {"id": f"call_{next(_ids)}", "type": "function", "function": {"name": name, "arguments": _text(arguments)}}
        for name, arguments in wanted
    ]
    return _completion({"content": None, "tool_calls": made}, "tool_calls")


def fails(status, message="Something went wrong", **headers):
    return Answer({"error": {"message": message, "type": "error", "code": None}}, status, headers)


def hangs():
    return Answer(None, gate=threading.Event())


@dataclasses.dataclass
class Seen:
    path: str
    body: dict
    headers: dict
    at: float
    port: int

    def content(self, role):
        return [message["content"] for message in self.body["messages"] if message["role"] == role]

    @property
    def tool_results(self):
        return [json.loads(text) if text[:1] in "[{" else text for text in self.content("tool")]

    @property
    def tools(self):
        return {tool["function"]["name"]: tool["function"] for tool in self.body.get("tools", ())}


class ModelServer(ThreadingHTTPServer):
    """Use as a context manager. A step of the script is an answer, or a function from the request to one."""

    request_queue_size = 1024

    def __init__(self, keep_alive=False):
        super().__init__(("127.0.0.1", 0), _KeepingHandler if keep_alive else _Handler)
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        self._lock = threading.Lock()
        self.script()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def script(self, *steps):
        self.steps, self.seen = list(steps), []

    def answer(self, request):
        with self._lock:
            self.seen.append(request)
            step = self.steps.pop(0) if self.steps else fails(400, "The script has no further reply")
        return step(request) if callable(step) else step


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.answer(Seen(self.path, body, headers, time.monotonic(), self.client_address[1]))
        if answer.gate:
            answer.gate.wait(120)
        if answer.body is None:
            self.close_connection = True
            return
        kind, text = "application/json", json.dumps(answer.body)
        if isinstance(answer.body, list):
            kind = "text/event-stream"
            text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in answer.body)
        data = text.encode()
        with contextlib.suppress(ConnectionError):  # callers get killed
            self.send_response(answer.status)
            for name, value in {"content_type": kind, "content_length": len(data), **answer.headers}.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *arguments):
        pass


class _KeepingHandler(_Handler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()


def point_at(cluster, url, **env):
    """Leave the cluster's workers this server alone, whatever keys and addresses the machine has."""
    theirs = ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "SUPPORT_", "SHOP_", "PAYMENTS_", "REFUND_")
    cluster.env = {name: value for name, value in cluster.env.items() if not name.startswith(theirs)}
    cluster.env |= {"OPENAI_BASE_URL": url, **env}
