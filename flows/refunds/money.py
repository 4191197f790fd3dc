"""Amounts are whole numbers of a currency's minor unit, called cents here whatever the currency."""

from decimal import Decimal

from babel.numbers import format_currency, get_currency_symbol
from iso4217 import Currency

USD = "USD"
# ISO 4217's, as shops store them. Babel's are those in everyday use, which would read 100.00 HUF as 10,000.
DECIMALS = {currency.code: currency.exponent for currency in Currency if currency.exponent is not None}


def amount(cents: int, currency: str) -> Decimal:
    return Decimal(cents).scaleb(-DECIMALS[currency])


def cents(amount: Decimal, currency: str) -> int | None:
    """None if the currency has too few decimals for the amount."""
    whole = int(amount.scaleb(DECIMALS[currency]))
    return whole if Decimal(whole).scaleb(-DECIMALS[currency]) == amount else None


def show(cents: int, currency: str) -> str:
    """With the currency's symbol, unless it has none or shares it with others: ¥12,000, but 12.50 USD."""
    value = amount(cents, currency)
    if get_currency_symbol(currency, "en_US") in (currency, "$"):
        return f"{value:,} {currency}"
    pattern = f"¤#,##0.{'0' * DECIMALS[currency]}".removesuffix(".")
    return format_currency(value, currency, pattern, "en_US", currency_digits=False)
