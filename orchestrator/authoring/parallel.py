"""A `parallel_worker` as a parent."""

import asyncio
import functools
from typing import Any

from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode
from orchestrator.errors import LimitError
from orchestrator.replay.journal import Completion
from orchestrator.values.codec import Packed, pack_list, split_list
from orchestrator.values.digest import dumps


async def run_items(node: BaseNode, instance: Instance) -> None:
    items = split_list(instance.place.input)
    if items is None:
        items = [instance.place.input]
    if len(items) > instance.settings.max_items:
        raise LimitError(
            f"{node.name} was given {len(items):,} items, past the limit of {instance.settings.max_items:,}. "
            "Split the batch, or raise ORCHESTRATOR_MAX_ITEMS."
        )
    if "item" not in node._memo_:
        node._memo_["item"] = node._derive_(parallel_worker=False, max_parallel_workers=None, return_exceptions=False)
    worker, replay = node._memo_["item"], instance.replay
    replay.limit = node.max_parallel_workers
    outputs: dict[int, Packed] = {}
    ended: asyncio.Future[Completion | None] = asyncio.get_running_loop().create_future()

    def collect(index: int, done: Completion) -> None:
        if not done.ok and not node.return_exceptions:
            return ended.set_result(done)
        outputs[index] = instance.open(done).output if done.ok else _error_value(done)
        if len(outputs) == total:
            ended.set_result(None)

    total = len(items)
    for index, item in enumerate(items):
        replay.listen(instance.child(worker, item, given=True), functools.partial(collect, index), group=ended)
    del items
    if total and (failed := await ended):
        instance.open(failed)
    instance.set_output(pack_list(outputs[index] for index in range(total)))


def _error_value(done: Completion) -> Packed:
    """Opens as the item's exception."""
    tree: dict[str, Any] = {"$": "error", "v": done.result}
    return Packed(dumps(tree))
