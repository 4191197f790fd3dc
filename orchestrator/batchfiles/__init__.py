"""Batch files in, results out: CSV, TSV, JSON, JSON Lines and XLSX."""

from orchestrator.batchfiles._export import export
from orchestrator.batchfiles._limits import MAX_BYTES, MAX_ROWS
from orchestrator.batchfiles._read import read_batch

__all__ = ["MAX_BYTES", "MAX_ROWS", "export", "read_batch"]
