"""The service on a harness, and as a process on a cluster."""

import contextlib
import re
import shutil
import threading

import pytest
from starlette.testclient import TestClient

from orchestrator.settings import load_settings
from orchestrator.store import access
from orchestrator.store.connection import Store
from orchestrator.web.app import create_app, listen, server
from tests.support.cluster import COMMAND, until

FLOWS = "tests.web.sample_flows"


class Site:
    def __init__(self, harness, redis_url=None, **settings):
        self.harness = harness
        self.store = Store(redis_url or harness.redis_url)
        self.app = create_app(self.store, load_settings(**settings))

    def token(self, name, *roles):
        return access.create_token(self.store, name, roles)

    def stranger(self, **options):
        return TestClient(self.app, follow_redirects=False, **options)

    def api(self, name="olga", *roles):
        return self.stranger(headers={"authorization": f"Bearer {self.token(name, *roles or ['operate'])}"})

    def browser(self, name="olga", *roles):
        """Signed in by cookie. `.csrf` is what its forms carry."""
        client = self.stranger()
        assert client.post("/sign-in", data={"token": self.token(name, *roles or ["operate"])}).status_code == 303
        client.csrf = re.search(r'name="csrf" value="(\w+)"', client.get("/", follow_redirects=True).text)[1]
        return client

    @contextlib.contextmanager
    def served(self):
        """In a thread, for a browser. It sets `address`."""
        with listen("127.0.0.1", 0) as listener:
            instance = server(self.app)
            thread = threading.Thread(target=instance.run, args=([listener],))
            thread.start()
            self.address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            try:
                yield self
            finally:
                instance.should_exit = True
                thread.join()

    def ask(self, *options, **start):
        """A waiting run, and its requests in the order of `options`."""
        run = self.harness.start("ask", list(options or [{}]), **start)
        return run, sorted(run.wait().requests, key=lambda request: int(request.node.rpartition("@")[2]))


def serve(cluster, name="serve"):
    """The process and its address. It gets no flow code."""
    process = cluster.spawn(name, [COMMAND, "serve", "--port", "0"], ORCHESTRATOR_FLOWS="no_such_module")

    def address():
        assert process.poll() is None, cluster.log(process)
        return re.search(r"http://\S+(?=\n)", cluster.log(process))

    return process, until(address, 120, "the service")[0]


def selection(request):
    return f"{request.id} {request.opened_at.isoformat()}"


def chromium(playwright):
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        pytest.skip("needs Chromium on PATH")
    # The pages need no other host, so the browser may resolve none.
    return playwright.chromium.launch(
        executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    )


def signed_in(browser, site, name, *roles, **options):
    """A tab. `site` has an `address` and a `store`. The tab's `faults` are its scripts' errors."""
    page = browser.new_context(base_url=site.address, **options).new_page()
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(error))
    page.on("console", lambda entry: "Content Security" in entry.text and page.faults.append(entry.text))
    page.token = access.create_token(site.store, name, roles)
    page.goto("/sign-in")
    enter_token(page, page.token)
    return page


def enter_token(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out").wait_for()
