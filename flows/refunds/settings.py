"""The refund application's settings, read from the environment."""

from pydantic import Field, HttpUrl, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from orchestrator import OrchestratorError


class RefundSettings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True)

    shop_database_url: str | None = None
    shop_sample_orders: bool = False
    shop_connections: int = Field(default=4, ge=1)
    payments_url: HttpUrl | None = None
    payments_queue: str | None = None
    payments_timeout_seconds: float = Field(default=10, gt=0)
    payments_max_attempts: int = Field(default=8, ge=1)
    payments_key_hours: float = Field(default=24, gt=0, allow_inf_nan=False)
    stripe_api_key: SecretStr | None = None
    stripe_api_base: HttpUrl | None = None
    refund_exclude_starter: bool = False


def _load() -> RefundSettings:
    try:
        return RefundSettings()
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0]).upper()
        raise OrchestratorError(f"{name} is not valid: {problem['msg']}. Correct it or unset it.") from None


settings = _load()
