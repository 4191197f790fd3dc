"""Bytes that are too large for state, kept by content in a folder or an object store."""

import contextlib
import hashlib
import uuid
from typing import Any

from orchestrator.errors import NotFoundError
from orchestrator.settings import Settings
from orchestrator.values.digest import name_digest


class Artifacts:
    """Each scope of state has a folder, which goes when that state expires."""

    def __init__(self, settings: Settings) -> None:
        self._url = settings.artifacts_url or str(settings.data_dir / "artifacts")
        self._within = f"namespaces/{settings.namespace}/" if settings.namespace else ""

    def _folder(self, scope: str) -> tuple[Any, str]:
        import fsspec

        files, root = fsspec.url_to_fs(self._url)
        return files, f"{root}/{self._within}{name_digest(scope)}"

    def put(self, scope: str, data: bytes) -> str:
        files, folder = self._folder(scope)
        name = hashlib.sha256(data).hexdigest()
        if not files.exists(f"{folder}/{name}"):
            files.makedirs(folder, exist_ok=True)
            partial = f"{folder}/{uuid.uuid4().hex}.part"
            files.pipe_file(partial, data)
            files.mv(partial, f"{folder}/{name}")
        return name

    def get(self, scope: str, name: str) -> bytes:
        files, folder = self._folder(scope)
        try:
            return bytes(files.cat_file(f"{folder}/{name}"))
        except FileNotFoundError:
            raise NotFoundError(
                "The artifact was saved, but this worker cannot see it. "
                "Give every worker the same ORCHESTRATOR_ARTIFACTS_URL: a shared folder or an object store."
            ) from None

    def files(self, scope: str) -> list[str]:
        files, folder = self._folder(scope)
        try:
            return list(files.ls(folder, detail=False, refresh=True))
        except FileNotFoundError:
            return []

    def delete(self, scope: str, paths: list[str]) -> None:
        """Those that `files` gave, and then the folder if it is empty."""
        files, folder = self._folder(scope)
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                files.rm_file(path)
        with contextlib.suppress(OSError):
            files.rmdir(folder)

    def drop(self, scope: str) -> None:
        files, folder = self._folder(scope)
        with contextlib.suppress(FileNotFoundError):
            files.rm(folder, recursive=True)
