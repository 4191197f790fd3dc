"""The API that flows are written in. Every parent here is built on `Context._call`."""
