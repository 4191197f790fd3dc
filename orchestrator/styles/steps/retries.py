"""LlamaIndex's retry policies: which errors, how long to wait, and when to stop."""

import dataclasses
import datetime as dt
import logging
import random
import re
from collections.abc import Callable
from typing import Any

from orchestrator.authoring.retry import RetryConfig

Seconds = float | dt.timedelta
Errors = type[BaseException] | tuple[type[BaseException], ...]
_DAY = 86400.0


@dataclasses.dataclass(frozen=True)
class Rule:
    """Conditions combine with `&` and `|`, and waits with `+`. Any callable of the same arguments can stand for one."""

    judge: Callable[..., Any]

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.judge(*args, **options)

    def __and__(self, other: Callable[..., Any]) -> "Rule":
        return Rule(lambda *args, **options: self(*args, **options) and other(*args, **options))

    def __or__(self, other: Callable[..., Any]) -> "Rule":
        return Rule(lambda *args, **options: self(*args, **options) or other(*args, **options))

    def __add__(self, other: Callable[..., Any]) -> "Rule":
        return Rule(lambda *args, **options: self(*args, **options) + other(*args, **options))


def _seconds(time: Seconds) -> float:
    return time.total_seconds() if isinstance(time, dt.timedelta) else float(time)


def _between(low: Seconds, seconds: float, high: Seconds) -> float:
    return max(_seconds(low), min(seconds, _seconds(high)))


def _grown(first: float, base: float, retries: int) -> float:
    try:
        return first * float(base) ** retries
    except OverflowError:
        return float("inf")


def retry_if_exception(predicate: Callable[[BaseException], bool]) -> Rule:
    return Rule(predicate)


def retry_if_exception_type(exception_types: Errors = Exception) -> Rule:
    return Rule(lambda error: isinstance(error, exception_types))


def retry_if_not_exception_type(exception_types: Errors = Exception) -> Rule:
    return Rule(lambda error: not isinstance(error, exception_types))


def retry_if_exception_message(message: str | None = None, match: str | re.Pattern[str] | None = None) -> Rule:
    if (message is None) == (match is None):
        raise TypeError("Give retry_if_exception_message either message or match.")
    pattern = re.compile(rf"\A{re.escape(message or '')}\Z" if match is None else match)
    return Rule(lambda error: bool(pattern.search(str(error))))


def wait_fixed(wait: Seconds) -> Rule:
    return Rule(lambda retries, **_: _seconds(wait))


def wait_random(min: Seconds = 0, max: Seconds = 1) -> Rule:
    return Rule(lambda retries, **_: random.uniform(_seconds(min), _seconds(max)))


def wait_incrementing(start: Seconds = 0, increment: Seconds = 100, max: Seconds = _DAY) -> Rule:
    return Rule(lambda retries, **_: _between(0, _seconds(start) + retries * _seconds(increment), max))


def wait_exponential(multiplier: float = 1, exp_base: float = 2, max: Seconds = 60, min: Seconds = 0) -> Rule:
    return Rule(lambda retries, **_: _between(min, _grown(multiplier, exp_base, retries), max))


def wait_exponential_jitter(initial: float = 1, exp_base: float = 2, max: Seconds = 60, jitter: float = 1) -> Rule:
    return Rule(lambda retries, **_: _between(0, _grown(initial, exp_base, retries) + random.uniform(0, jitter), max))


def wait_random_exponential(multiplier: float = 1, exp_base: float = 2, max: Seconds = 60, min: Seconds = 0) -> Rule:
    longest = wait_exponential(multiplier, exp_base, max, min)
    return Rule(lambda retries, **_: random.uniform(_seconds(min), longest(retries)))


def wait_chain(first: Callable[..., float], *later: Callable[..., float]) -> Rule:
    return Rule(lambda retries, **options: (first, *later)[min(retries, len(later))](retries, **options))


def stop_after_attempt(max_attempt_number: int) -> Rule:
    return Rule(lambda attempts, elapsed, **_: attempts >= max_attempt_number)


def stop_after_delay(max_delay: Seconds) -> Rule:
    return Rule(lambda attempts, elapsed, **_: elapsed >= _seconds(max_delay))


def stop_before_delay(max_delay: Seconds) -> Rule:
    return Rule(lambda attempts, elapsed, upcoming_sleep=0: elapsed + upcoming_sleep >= _seconds(max_delay))


@dataclasses.dataclass(frozen=True)
class Policy:
    retry: Callable[..., bool]
    wait: Callable[..., float]
    stop: Callable[..., bool]

    def next(self, elapsed_time: float, attempts: int, error: BaseException) -> float | None:
        seconds = self.wait(attempts - 1)
        return seconds if self.retry(error) and not self.stop(attempts, elapsed_time, upcoming_sleep=seconds) else None


def retry_policy(
    retry: Callable[..., bool] | None = None,
    wait: Callable[..., float] | None = None,
    stop: Callable[..., bool] | None = None,
) -> Policy:
    """By default any error, three attempts, 5 s apart."""
    return Policy(retry or retry_if_exception_type(), wait or wait_fixed(5), stop or stop_after_attempt(3))


def ConstantDelayRetryPolicy(maximum_attempts: int = 3, delay: Seconds = 5) -> Policy:
    return retry_policy(wait=wait_fixed(delay), stop=stop_after_attempt(maximum_attempts))


class PolicyConfig(RetryConfig):
    """Asks any object that has `next(elapsed_time, attempts, error)`."""

    policy: Any

    def _wait_(self, error: BaseException, attempt: int, chance: float, elapsed: float) -> float | None:
        try:
            seconds = self.policy.next(elapsed, attempt, error)
            return None if seconds is None else _between(0, _seconds(seconds), 365 * _DAY)
        except Exception:
            logging.getLogger("orchestrator").exception("A retry_policy failed, so its step is not tried again.")
            return None
