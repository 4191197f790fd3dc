"""A `parallel_worker` as a parent."""

import asyncio
import functools
from typing import Any

from orchestrator.authoring.context import Context
from orchestrator.authoring.nodes import BaseNode
from orchestrator.errors import LimitError
from orchestrator.replay.journal import Completion
from orchestrator.values.codec import Packed, pack_list, split_list
from orchestrator.values.digest import dumps


async def run_items(node: BaseNode, ctx: Context) -> None:
    items = split_list(ctx._place.input)
    if items is None:
        items = [ctx._place.input]
    if len(items) > ctx._settings.max_items:
        raise LimitError(
            f"{node.name} was given {len(items):,} items, past the limit of {ctx._settings.max_items:,}. "
            "Split the batch, or raise ORCHESTRATOR_MAX_ITEMS."
        )
    if "item" not in node._memo:
        node._memo["item"] = node._derive(parallel_worker=False, max_parallel_workers=None, return_exceptions=False)
    worker, execution = node._memo["item"], ctx._execution
    execution.limit = node.max_parallel_workers
    outputs: dict[int, Packed] = {}
    ended: asyncio.Future[Completion | None] = asyncio.get_running_loop().create_future()

    def collect(index: int, done: Completion) -> None:
        if not done.ok and not node.return_exceptions:
            return ended.set_result(done)
        outputs[index] = ctx._open(done).output if done.ok else _error_value(done)
        if len(outputs) == total:
            ended.set_result(None)

    total = len(items)
    for index, item in enumerate(items):
        execution.listen(ctx._child(worker, item, given=True), functools.partial(collect, index), group=ended)
    del items
    if total and (failed := await ended):
        ctx._open(failed)
    ctx.output = pack_list(outputs[index] for index in range(total))


def _error_value(done: Completion) -> Packed:
    """Opens as the item's exception."""
    tree: dict[str, Any] = {"$": "error", "v": done.result}
    return Packed(dumps(tree))
