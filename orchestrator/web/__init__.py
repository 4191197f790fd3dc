"""The HTTP API and the pages. Only `exports` may be imported without the `web` extra."""
