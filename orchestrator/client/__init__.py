"""Start, follow and answer runs. It needs Redis only: neither the code of the flows nor the broker."""
