"""The refund application's settings, read from the environment."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field, HttpUrl, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from flows.refunds import money
from orchestrator import OrchestratorError


class RefundSettings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True)

    shop_database_url: str | None = None
    shop_sample_orders: bool = False
    shop_connections: int = Field(default=4, ge=1)
    payments_url: HttpUrl | None = None
    payments_queue: str | None = None
    payments_rate: float | None = Field(default=None, ge=0.0001, le=10**6)
    payments_concurrency: int | None = Field(default=None, ge=1)
    payments_daily_budget: Annotated[dict[str, Annotated[Decimal, Field(gt=0)]], NoDecode] = {}
    payments_timeout_seconds: float = Field(default=10, gt=0)
    payments_max_attempts: int = Field(default=8, ge=1)
    payments_key_hours: float = Field(default=24, gt=0, allow_inf_nan=False)
    stripe_api_key: SecretStr | None = None
    stripe_api_base: HttpUrl | None = None
    refund_exclude_starter: bool = False

    @field_validator("payments_daily_budget", mode="before")
    @classmethod
    def _amounts_by_currency(cls, text: Any) -> Any:
        if not isinstance(text, str):
            return text
        budgets: dict[str, str] = {}
        for part in text.split(","):
            currency, _, amount = (word.strip() for word in part.upper().partition("="))
            if currency not in money.DECIMALS or currency in budgets or not amount:
                raise ValueError(
                    f"{part.strip()!r} does not fit the form USD=50000,EUR=40000.50, with each currency once"
                )
            budgets[currency] = amount
        return budgets


def _load() -> RefundSettings:
    try:
        return RefundSettings()
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0]).upper()
        raise OrchestratorError(f"{name} is not valid: {problem['msg']}. Correct it or unset it.") from None


settings = _load()
