"""Every setting, read from ORCHESTRATOR_* environment variables."""

import contextlib
import hashlib
import json
import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import platformdirs
from pydantic import Field, SecretStr, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from orchestrator.errors import LimitError, OrchestratorError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="ORCHESTRATOR_", env_ignore_empty=True, hide_input_in_errors=True)

    redis_url: str | None = Field(default=None, repr=False)
    broker_url: str | None = Field(default=None, repr=False)
    namespace: str | None = None
    replicas: int = Field(default=0, ge=0)
    flows: str = "flows"
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("orchestrator"))
    model: str | None = None
    artifacts_url: str | None = None
    archive_url: str | None = Field(default=None, repr=False)
    lease_seconds: float = Field(default=10, ge=1)
    in_flight: int = Field(default=1, ge=1, le=10_000)
    max_process_memory: int | None = Field(default=None, gt=0)
    replay_cache: int = Field(default=256, ge=0)
    retention_seconds: float = Field(default=30 * 24 * 3600, gt=0)
    task_events: bool = False
    webhook_url: str | None = Field(default=None, pattern=r"^https?://\S+$")
    webhook_secret: SecretStr | None = Field(default=None, validate_default=True)
    public_url: str | None = Field(default=None, pattern=r"^https?://[^\s/?#]+/?$")
    notify: Annotated[dict[str, list[SecretStr]], NoDecode] = {}
    oidc_issuer: str | None = Field(default=None, pattern=r"^https?://\S+$")
    oidc_client_id: str | None = Field(default=None, validate_default=True)
    oidc_client_secret: SecretStr | None = Field(default=None, validate_default=True)
    oidc_roles_claim: str = "roles"
    oidc_name_claim: str = "email"
    oidc_scopes: str = Field(default="openid email profile", pattern=r"(^| )openid( |$)")
    max_value_bytes: int = Field(default=32 * 2**20, gt=0)
    max_state_bytes: int = Field(default=2**20, gt=0)
    max_items: int = Field(default=250_000, gt=0)
    max_steps: int = Field(default=2_000_000, gt=0)
    max_depth: int = Field(default=200, gt=0)
    max_signals: int = Field(default=1_000_000, gt=0)

    @field_validator("namespace")
    @classmethod
    def _fits_keys_queues_and_folders(cls, name: str | None) -> str | None:
        if name and not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
            raise ValueError("a namespace is up to 64 of a-z, 0-9, _ and -, and begins with a letter or digit")
        return name or None

    @field_validator("artifacts_url", "webhook_url")
    @classmethod
    def _no_library_will_quote_it(cls, url: str | None) -> str | None:
        """One that cannot read a port shows it, and after an unescaped / that is the start of the password."""
        try:
            _ = url and "@" in url and urlsplit(url).port
        except ValueError:
            raise ValueError("its host or port cannot be read. In a password, write / ? # as %2F %3F %23") from None
        return url

    @field_validator("webhook_secret")
    @classmethod
    def _deliveries_are_signed(cls, secret: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if info.data.get("webhook_url") and not secret:
            raise ValueError("it must be set with ORCHESTRATOR_WEBHOOK_URL, since every delivery is signed")
        return secret

    @field_validator("public_url")
    @classmethod
    def _paths_can_follow(cls, url: str | None) -> str | None:
        return url and url.rstrip("/")

    @field_validator("notify", mode="before")
    @classmethod
    def _is_urls_by_role(cls, given: Any) -> Any:
        given = json.loads(given) if isinstance(given, str) else given
        if not isinstance(given, dict):
            raise ValueError('it is JSON from a role, or *, to Apprise URLs, as in {"finance": ["mailto://..."]}')
        return {role: [urls] if isinstance(urls, str) else urls for role, urls in given.items()}

    @field_validator("oidc_issuer")
    @classmethod
    def _keys_come_by_tls(cls, url: str | None) -> str | None:
        if url and url.startswith("http:") and urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"):
            raise ValueError("it must begin with https://, unless the provider is on this machine")
        return url

    @field_validator("oidc_client_id", "oidc_client_secret")
    @classmethod
    def _client_is_whole(cls, value: Any, info: ValidationInfo) -> Any:
        if info.data.get("oidc_issuer") and not value:
            raise ValueError("it must be set with ORCHESTRATOR_OIDC_ISSUER")
        return value


_OF_ONE_WORKER = {"redis_url", "flows", "data_dir", "in_flight", "max_process_memory", "replay_cache"}


def to_be_shared(settings: Settings) -> dict[str, str]:
    """Those that all workers should have alike, where they are not the default. No secret is among them."""
    told = {}
    for name, value in settings.model_dump(exclude=_OF_ONE_WORKER, exclude_defaults=True).items():
        if isinstance(value, str) and name.endswith("_url"):
            place = value.rpartition("@")[2].partition("?")[0]
            value = f"the URL with the digest {hashlib.sha256(place.encode(errors='replace')).hexdigest()[:4]}"
        elif not isinstance(value, int | float):
            continue
        told[f"ORCHESTRATOR_{name.upper()}"] = str(value).removesuffix(".0")
    return told


def flow_modules(settings: Settings) -> list[str]:
    return [name.strip() for name in settings.flows.split(",") if name.strip()]


def local_in_flight(settings: Settings) -> str:
    """For the workers that `run` and `dev` start."""
    return str(settings.in_flight if "in_flight" in settings.model_fields_set else 500)


def archive_url(settings: Settings) -> str | None:
    """The embedded default has an archive beside its Redis, which is as private. Call once that has its folder."""
    if settings.archive_url or settings.redis_url:
        return settings.archive_url
    file = settings.data_dir.expanduser().absolute() / "archive.db"
    with contextlib.suppress(OSError):
        file.touch(0o600, exist_ok=False)
    return f"sqlite:///{file}"


def check_value_size(settings: Settings, size: int, what: str) -> None:
    if size > settings.max_value_bytes:
        raise LimitError(
            f"{what} takes {size:,} bytes, past the limit of {settings.max_value_bytes:,}. Keep large data in an "
            "artifact (ctx.save_artifact) and pass its name, or raise ORCHESTRATOR_MAX_VALUE_BYTES."
        )


def load_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**overrides)
    except ValidationError as error:
        problem = error.errors()[0]
        name = f"ORCHESTRATOR_{str(problem['loc'][0]).upper()}"
        cause = problem["msg"].removeprefix("Value error, ")
        raise OrchestratorError(f"{name} is not valid: {cause}. Correct it in the environment.") from None
