"""Timings beside other engines and at scale. docs/performance.md has the method and the figures."""
