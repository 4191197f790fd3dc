"""The made-up orders of the soak tests."""

import random
from dataclasses import dataclass


@dataclass(frozen=True)
class Order:
    cents: int
    age: int
    approvals_needed: int
    refused: bool

    @property
    def is_due(self) -> bool:
        return self.age <= 30 and not self.refused


def make_orders(count: int, chance: random.Random) -> dict[str, Order]:
    """About 2% need one reviewer and 0.5% two, who refuse a third of them. About 5% are too old."""
    orders = {}
    for number in range(count):
        [needed] = chance.choices([0, 1, 2], [97.5, 2, 0.5])
        cents = chance.randrange(*[(100, 5000), (5000, 500_001), (500_001, 900_000)][needed])
        age = 45 if chance.random() < 0.05 else 1
        orders[f"S-{number:06d}"] = Order(cents, age, needed, refused=bool(needed) and chance.random() < 1 / 3)
    return orders
