"""Batch files in, results out: CSV, TSV, JSON, JSON Lines and XLSX."""

from orchestrator.batchfiles._choices import BatchFileError, Choices
from orchestrator.batchfiles._export import export
from orchestrator.batchfiles._file import BatchFile
from orchestrator.batchfiles._limits import MAX_BYTES, MAX_ROWS
from orchestrator.batchfiles._read import read_batch, read_batch_file

__all__ = ["MAX_BYTES", "MAX_ROWS", "BatchFile", "BatchFileError", "Choices", "export", "read_batch", "read_batch_file"]
