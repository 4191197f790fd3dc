"""`run` and `arun` from a program, and starting by name, against real workers."""

import asyncio
import json
import os
import subprocess
import sys
import threading

import httpx
import pytest

from flows.even_number import EvenNumber, Search
from flows.reimbursement import Reimbursement
from orchestrator import ConflictError, NodeTimeoutError, NotFoundError, OrchestratorError, UnavailableError
from orchestrator.automa import Feedback, InteractionException, InteractionFeedback, Snapshot
from orchestrator.steps import (
    Context,
    HumanResponseEvent,
    InputRequiredEvent,
    WorkflowCancelledByUser,
    WorkflowCancelledEvent,
    WorkflowFailedEvent,
    WorkflowTimedOutEvent,
    WorkflowTimeoutError,
)
from tests.styles.sample_flows import Assembled, Chat, Connected, Orders, Payout, Posting, Progress, Receipt, Refusal
from tests.support.cluster import COMMAND, Cluster, free_port, until
from tests.support.payments import PaymentServer

SAMPLES = "tests.styles.sample_flows"


@pytest.fixture(scope="module")
def c():
    with (
        Cluster([SAMPLES, "flows.even_number", "flows.reimbursement"]) as cluster,
        PaymentServer() as cluster.payments,
        pytest.MonkeyPatch.context() as patch,
    ):
        cluster.env["PAYMENTS_URL"] = cluster.payments.url
        patch.setenv("ORCHESTRATOR_REDIS_URL", cluster.url)
        cluster.worker(slots=2)
        yield cluster


def paused(coroutine):
    with pytest.raises(InteractionException) as caught:
        asyncio.run(coroutine)
    return caught.value


def feedback(pause, data, **more):
    return InteractionFeedback(interaction_id=pause.interactions[0].interaction_id, data=data, **more)


def test_runs_of_one_object_count_apart_and_give_typed_results(c):
    async def main():
        flow = EvenNumber(timeout=120)
        return await asyncio.gather(flow.run(input_number=7), flow.run(input_number=31)), flow.loop_count

    found = [Search(found=True, number=26, rounds=4), Search(found=False, number=161, rounds=5)]
    assert asyncio.run(main()) == (found, 0)


def test_streaming_and_answering(c):
    async def main():
        handler, seen = Chat(2).run(), []
        async for event in handler.stream_events():
            seen.append(event)
            if isinstance(event, InputRequiredEvent):
                handler.ctx.send_event(HumanResponseEvent(response=event.prefix), by="ana")
        return seen, await handler

    seen, result = asyncio.run(main())
    assert result == seen[-1] == Receipt(paid=["Question 1?", "Question 2?"])
    assert [event.done for event in seen if isinstance(event, Progress)] == [0, 1, 2]


def test_an_early_answer_is_kept_and_one_too_many_is_refused(c):
    handler = Chat().run(nap=0.3)
    handler.ctx.send_event(HumanResponseEvent(response="early"))
    with pytest.raises(ConflictError, match="no open question"):
        handler.ctx.send_event(HumanResponseEvent(response="spare"))
    assert asyncio.run(handler).paid == ["early"]


def test_a_saved_context_resumed_twice_answers_once(c):
    handler = Chat(2).run()
    c.client.run(handler.run_id).wait(60)
    saved = json.dumps(handler.ctx.to_dict())
    for _ in range(2):
        again = Chat().run(ctx=Context.from_dict(Chat(), json.loads(saved)))
        again.ctx.send_event(HumanResponseEvent(response="one"))
        assert [request.message for request in c.client.run(handler.run_id).wait(60).requests] == ["Question 2?"]
    again.ctx.send_event(HumanResponseEvent(response="two"))
    assert asyncio.run(handler).paid == ["one", "two"]


@pytest.mark.parametrize("named", [True, False])
def test_an_answer_goes_to_the_one_waiter_that_it_is_for(c, named):
    async def main():
        handler, asked = Orders().run(named=named), {}
        async for event in handler.stream_events():
            asked[event.order] = event
            if len(asked) == 2:
                break
        if named:
            handler.ctx.send_event(HumanResponseEvent(order=1))
        else:
            with pytest.raises(ConflictError, match="fits 2 questions"):
                handler.ctx.send_event(HumanResponseEvent())
            handler.ctx.send_event(HumanResponseEvent(), to=asked[1])
        return await handler

    assert asyncio.run(main()) == 1


def test_errors_timeouts_and_cancels_reach_the_caller(c):
    with pytest.raises(Refusal, match="not today"):
        asyncio.run(Chat().run(response="never"))
    with pytest.raises(NodeTimeoutError):
        asyncio.run(Chat(timeout=0.2).run(nap=60))
    handler = Chat().run(run_id="chat-1")
    assert Chat().run(run_id="chat-1").run_id == "chat-1"
    asyncio.run(handler.cancel_run())
    with pytest.raises(OrchestratorError, match="cancelled"):
        asyncio.run(handler)


def test_saving_and_cancelling_sets_a_run_aside_until_it_is_taken_up(c):
    run = c.client.run((handler := Chat().run()).run_id)
    run.wait(60)
    saved = handler.ctx.to_dict()
    asyncio.run(handler.cancel_run())
    with pytest.raises(WorkflowCancelledByUser, match="set aside"):
        asyncio.run(handler)
    assert run.info().paused
    again = Chat().run(ctx=Context.from_dict(Chat(), saved))
    assert not run.info().paused
    run.pause(by="an operator")
    Chat().run(ctx=Context.from_dict(Chat(), saved))
    assert run.info().paused
    run.resume()
    again.ctx.send_event(HumanResponseEvent(response="later"))
    assert asyncio.run(again).paid == ["later"]

    (handler := Chat().run()).ctx.to_dict()
    asyncio.run(handler.cancel_run(for_good=True))
    assert c.client.run(handler.run_id).info().status == "cancelled"


def last_event(handler, error):
    async def main():
        seen = []
        with pytest.raises(error):
            async for event in handler.stream_events():
                seen.append(event)
        return seen[-1]

    return asyncio.run(main())


def test_the_stream_says_how_a_run_ended(c):
    timed_out = last_event(Chat(timeout=2).run(nap=60), WorkflowTimeoutError)
    assert timed_out == WorkflowTimedOutEvent(timeout=2, active_steps=["talk"])
    failed = last_event(Chat().run(response="never"), Refusal)
    assert (type(failed), failed.step_name, type(failed.exception)) == (WorkflowFailedEvent, "talk", Refusal)
    asyncio.run((handler := Chat().run()).cancel_run())
    assert last_event(handler, WorkflowCancelledByUser) == WorkflowCancelledEvent()


def test_a_worker_added_to_an_object_posts_events_to_its_handlers(c):
    automa, progress, every = Assembled(), [], []
    automa.add_worker("post", Posting(2), is_start=True, is_output=True)
    automa.register_event_handler("progress", lambda event: progress.append(event.progress))
    pause = paused(automa.arun())
    assert progress == [0.5, 1]
    again = Assembled.load_from_snapshot(pause.snapshot)
    again.register_event_handler(None, lambda event, sender: every.append(event.data))
    assert asyncio.run(again.arun(feedback_data=feedback(pause, "yes"))) == "yes"
    assert every == [None, None, "yes"]


def test_a_wait_for_a_person_is_not_silent(c, caplog):
    handler = Chat().run()

    def answer():
        until(lambda: "orchestrator answer" in caplog.text)
        c.client.answer(c.client.requests(handler.run_id)[0].id, "from the inbox")

    threading.Thread(target=answer).start()
    assert asyncio.run(handler).paid == ["from the inbox"]


RESUME = """
import asyncio, sys
from flows.reimbursement import Reimbursement
from orchestrator.automa import InteractionFeedback, Snapshot
automa = Reimbursement.load_from_snapshot(Snapshot(serialized_bytes=open("snapshot", "rb").read()))
feedback = InteractionFeedback(interaction_id=sys.argv[1], data="yes")
print(asyncio.run(automa.arun(interaction_feedback=feedback)).outcome)
"""


def test_a_snapshot_resumed_twice_pays_once(c):
    pause = paused(Reimbursement().arun(request_id=2))
    assert (pause.interactions[0].event.event_type, pause.interactions[0].event.data.request_id) == (
        "request_approval",
        2,
    )
    (c.folder / "snapshot").write_bytes(pause.snapshot.serialized_bytes)
    other = c.spawn("resume", [sys.executable, "-c", RESUME, pause.interactions[0].interaction_id])
    for _ in range(2):
        resumed = Reimbursement.load_from_snapshot(pause.snapshot).arun(feedback_data=feedback(pause, "yes"))
        assert asyncio.run(resumed).outcome == "paid"
    assert (other.wait(120), c.log(other)) == (0, "paid\n")
    with pytest.raises(ConflictError):
        asyncio.run(Reimbursement.load_from_snapshot(pause.snapshot).arun(feedback_data=feedback(pause, "no")))
    assert len(c.payments.calls["claim 2"]) == 1


def test_an_old_snapshot_never_answers_a_later_question_and_wrong_ids_are_refused(c):
    first, stranger = paused(Payout().arun(label="twice")), paused(Payout().arun(label="stranger"))
    loaded = Payout.load_from_snapshot(Snapshot(**first.snapshot.model_dump()))
    for wrong in (InteractionFeedback(interaction_id="unknown", data="yes"), feedback(stranger, "yes")):
        with pytest.raises(NotFoundError):
            asyncio.run(loaded.arun(feedback_data=[feedback(first, "lost"), wrong]))
    with pytest.raises(OrchestratorError, match="not of Connected"):
        asyncio.run(Connected.load_from_snapshot(first.snapshot).arun())
    for _ in range(2):
        second = paused(loaded.arun(feedback_data=[feedback(first, "a", by="ana")]))
        assert second.interactions[0].event.data == 1
    assert asyncio.run(Payout().arun(feedback_data=feedback(second, "b"))) == asyncio.run(loaded.arun()) == ("a", "b")
    assert c.hits(SAMPLES) == {"twice": 1}


def test_connected_mode(c):
    async def doubling(event, sender):
        sender.send(Feedback(data=2 * event.data))

    def later(event, sender):
        threading.Timer(0.2, sender.send, [Feedback(data=event.event_type)]).start()

    automa = Connected()
    automa.register_event_handler("double", doubling)
    automa.register_event_handler("ignore", lambda event, sender: None)
    automa.register_event_handler("broken", lambda event, sender: 1 / 0)
    automa.register_event_handler(None, later)
    assert [asyncio.run(automa.arun(kind)) for kind in ("double", "other")] == [40, "other"]
    with pytest.raises(TimeoutError):
        asyncio.run(automa.arun("ignore", seconds=0.3))
    with pytest.raises(ZeroDivisionError):
        asyncio.run(automa.arun("broken"))


class Unserved(EvenNumber):
    pass


def test_a_flow_that_no_worker_has_is_refused_at_once(c):
    with pytest.raises(UnavailableError, match="No running worker has the flow Unserved"):
        Unserved().run(input_number=1)


def test_by_name_from_the_command_line(c):
    done = c.cli("run", "EvenNumber", '{"input_number": 7}', "--json")
    assert json.loads(done.stdout)["output"]["number"] == 26, done.stderr
    waiting = c.cli("run", "Reimbursement", "1", "--json")
    assert waiting.returncode == 3, waiting.stderr
    info = json.loads(waiting.stdout)
    assert c.cli("answer", info["requests"][0]["id"], "yes").returncode == 0
    assert c.client.run(info["id"]).result(60)["outcome"] == "paid"


@pytest.mark.parametrize(
    ("flow", "labels"), [("EvenNumber", ["on_odd", "NextNumber"]), ("Reimbursement", ["ferry_to"])]
)
def test_graph(c, flow, labels):
    drawn = c.cli("graph", flow)
    assert all(f'"{label}"' in drawn.stdout for label in labels), drawn.stderr


def test_by_name_over_http(c):
    token, port = c.cli("token", "create", "ana", "--role", "operate").stdout.strip(), free_port()
    c.spawn("serve", [COMMAND, "serve", "--port", str(port)])
    transport = httpx.HTTPTransport(retries=8)
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(
        base_url=f"http://127.0.0.1:{port}/api", headers=headers, transport=transport, timeout=60
    ) as http:
        even = http.post("/runs", json={"flow": "EvenNumber", "input": {"input_number": 3}}).raise_for_status().json()
        claim = http.post("/runs", json={"flow": "Reimbursement", "input": 3}).raise_for_status().json()
        (request,) = c.client.run(claim["id"]).wait(60).requests
        http.post(f"/requests/{request.id}/answer", json={"value": "no"}).raise_for_status()
    assert c.client.run(even["id"]).result(60)["number"] == 8
    assert c.client.run(claim["id"]).result(60)["outcome"] == "declined"


def test_a_run_that_loses_its_workers_says_so_and_goes_on_with_new_ones(c, caplog):
    handler = Chat(2).run()
    handler.ctx.send_event(HumanResponseEvent(response="before"))
    c.client.run(handler.run_id).wait(60)
    c.workers[-1].terminate()
    until(lambda: not c.client.workers())
    handler.ctx.send_event(HumanResponseEvent(response="after"))

    def replace():
        until(lambda: "No running worker has the flow Chat" in caplog.text)
        c.worker(ready=False)

    threading.Thread(target=replace).start()
    assert asyncio.run(handler).paid == ["before", "after"]


SCRIPT = """
import asyncio
from pydantic import BaseModel
from orchestrator.steps import StartEvent, StopEvent, Workflow, step

class Price(BaseModel):
    cents: int

class Quote(StopEvent):
    price: Price

class Shop(Workflow):
    @step
    async def quote(self, ev: StartEvent) -> Quote:
        return Quote(price=Price(cents=2 * ev.price.cents))

async def main():
    result = await Shop(timeout=60).run(price=Price(cents=21))
    print(isinstance(result, Quote), result.price.cents)
"""


def run_script(folder, ending):
    (folder / "my-script.py").write_text(SCRIPT + ending)
    env = {key: value for key, value in os.environ.items() if not key.startswith("ORCHESTRATOR_")}
    env |= {"ORCHESTRATOR_DATA_DIR": str(folder / "data"), "C_FORCE_ROOT": "1"}
    command = [sys.executable, str(folder / "my-script.py")]
    return subprocess.run(command, env=env, cwd=folder.parent, capture_output=True, text=True, timeout=200)


def test_a_script_with_no_redis_url_brings_up_all_it_needs_and_leaves_nothing(tmp_path):
    done = run_script(tmp_path, 'if __name__ == "__main__":\n    asyncio.run(main())\n')
    assert (done.stdout, done.stderr) == ("True 42\n", "")
    assert not list(tmp_path.rglob("*.sock"))


def test_a_script_that_runs_on_import_is_told_so(tmp_path):
    done = run_script(tmp_path, "asyncio.run(main())\n")
    assert done.returncode == 1
    assert 'Put the call under `if __name__ == "__main__":`' in done.stderr
