"""What the whole suite needs of its process."""

import signal


def pytest_configure():
    # A script's background job ignores SIGINT, and so would every command that a test sends Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
