"""`localstripe` on loopback. Its own command listens on every address and shares one file among all its servers."""

import sys

from aiohttp import web
from localstripe import resources, server

if __name__ == "__main__":
    resources.Store.dump_to_disk = lambda store: None
    web.run_app(server.app, host="127.0.0.1", port=int(sys.argv[1]))
