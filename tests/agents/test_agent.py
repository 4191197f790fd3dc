"""Real workers and the real OpenAI client, against a scripted server."""

import json

import pytest

from tests.agents.modelserver import Answer, ModelServer, calls, fails, hangs, point_at, says
from tests.support.cluster import Cluster, until

FLOWS = "tests.agents.agent_flows"
KEY = "sk-test-0123456789abcdef"
OSLO = {"name": "Oslo", "people": 7}


@pytest.fixture(scope="module")
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def cluster(server):
    with Cluster([FLOWS, "tests.agents.object_flows"], lease_seconds=3) as cluster:
        point_at(cluster, server.url, OPENAI_API_KEY=KEY)
        for worker in [cluster.worker(slots=1, ready=False) for _ in range(2)]:
            cluster.await_ready(worker)
        yield cluster


@pytest.fixture
def start(cluster, server):
    def start(flow, *script, input="hello", **options):
        server.script(*script)
        return cluster.client.start(flow, input, **options)

    return start


def ended(run, status="completed"):
    info = run.wait(120)
    assert info.status == status, info.error
    return info


def test_the_reply_is_output_message_and_state(start, server):
    info = ended(start("plain", says("Hei")))
    assert (info.output, info.messages, info.state) == ("Hei", ["Hei"], {"draft": "Hei"})
    assert info.usage == {"model_calls": 1, "input_tokens": 10, "output_tokens": 3}
    (request,) = server.seen
    assert (request.path, request.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert request.body["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "hello"},
    ]


def echo(request):
    return says("+".join(request.content("user")))


def test_each_call_sees_its_own_input_and_no_history(start):
    assert ended(start("in_a_row", echo, echo)).output == ["one", '{"n": 2}']


def test_as_a_parallel_worker(start):
    info = ended(start("each", echo, echo, echo, input=["a", "b", "c"]))
    assert (info.output, info.usage["model_calls"]) == (["a", "b", "c"], 3)


def test_the_instruction_is_filled_in(start, server):
    ended(start("filled", says("ok"), state={"user:name": "Ana"}, user_id="ana"))
    assert server.seen[0].content("system") == ['Be dry on Bergen, Oslo {tone} and Ana: <b>{"a": 1}</b>']
    assert json.loads(server.seen[0].content("user")[0]) == {"name": "Bergen", "people": 3}


def test_a_missing_placeholder_fails_before_any_call(start, server):
    assert "guide uses {user:name}, but state has no" in ended(start("filled", user_id="bo"), "failed").error
    assert not server.seen


def test_a_reply_that_breaks_the_schema_is_retried_and_counted(start, server):
    replies = says("Oslo, I think"), says(OSLO | {"people": 0}), says(f"```json\n{json.dumps(OSLO)}\n```")
    info = ended(start("structured", *replies))
    assert (info.output, info.usage["input_tokens"]) == ("City(name='Oslo', people=7)", 30)
    assert server.seen[0].body["response_format"]["json_schema"]["schema"]["required"] == ["name", "people"]


def test_a_schema_that_is_no_object(start):
    assert ended(start("choosing", says({"response": ["b", "a"]}))).output == ["b", "a"]
    assert "ValidationError" in ended(start("choosing", says({"response": ["c"]})), "failed").error


def test_a_schema_beside_tools(start, server):
    early = calls(("lookup", {"order_id": "r"}), ("final_result", OSLO | {"people": 1}))
    assert ended(start("researching", early, calls(("final_result", OSLO)))).output == OSLO
    assert server.seen[0].tools.keys() == {"lookup", "final_result"}
    assert "final_result alone" in server.seen[1].tool_results[1]["error"]


def test_tools_get_typed_arguments_and_share_state(start, server):
    wanted = calls(("lookup", {"order_id": "A"}), ("pay", {"order_id": "A", "amount": "12.50"}))
    assert ended(start("with_tools", wanted, says("Done"))).output == "Done"
    first, second = server.seen
    assert first.tools["lookup"]["description"] == "Find an order."
    assert first.tools["lookup"]["parameters"]["required"] == ["order_id"]
    assert first.tools["pay"]["parameters"]["properties"].keys() == {"order_id", "amount"}
    assert second.tool_results == [{"order_id": "A", "total": "12.50"}, "paid Decimal('12.50')"]
    assert second.content("system") == ["Paid so far: 12.50"]


def test_parallel_tool_calls_spread_over_workers(start, server):
    both = calls(("meet", {"me": "x", "other": "y"}), ("meet", {"me": "y", "other": "x"}))
    ended(start("with_tools", both, says("Met")))
    (x, here), (y, there) = (result.split(" in ") for result in server.seen[1].tool_results)
    assert (x, y) == ("x", "y") and here != there


def test_nodes_workflows_and_agents_as_tools(start, server, cluster):
    wanted = calls(
        ("describe", OSLO), ("verify", {"input": 4}), ("writer", {"input": "a"}), ("guarded", {"input": "g"})
    )
    run = start("delegating", wanted, echo, says("Done"), state={"unit": "souls"})
    asked = {request.message: request.id for request in ended(run, "waiting").requests}
    cluster.client.answer(asked["Is 4 right?"], True, by="ana")
    cluster.client.answer(asked["Run guarded?"], {"confirmed": True}, by="ana")
    ended(run)
    assert server.seen[0].tools["describe"]["parameters"]["properties"].keys() == {"name", "people"}
    assert server.seen[2].tool_results == ["Oslo has 7 souls", "true", "a", "'g'"]


def test_a_refusal_skips_the_tool_and_asking_again_needs_a_new_answer(start, server, cluster):
    payment = ("pay", {"order_id": "refused", "amount": 500})
    run = start("with_tools", calls(payment), calls(payment), says("Sorry"))
    for _ in range(2):
        (request,) = ended(run, "waiting").requests
        assert (request.message, request.payload) == ("Run pay?", {"order_id": "refused", "amount": "500"})
        cluster.client.answer(request.id, {"confirmed": False}, by="ana")
    assert ended(run).output == "Sorry"
    assert "refused" in server.seen[1].tool_results[0]["error"]
    assert cluster.hits(FLOWS)["pay refused"] == 0


def test_a_model_cannot_go_round_a_confirmation_or_its_tools(start, server, cluster):
    order = {"order_id": "round", "amount": 500}
    attempts = {
        "confirmed: Extra inputs": ("pay", order | {"confirmed": True}),
        "ctx: Extra inputs": ("pay", order | {"ctx": {}}),
        "amount: Input should be greater": ("pay", order | {"amount": -1}),
        "amount: Field required": ("pay", {"order_id": "round"}),
        "Invalid JSON": ("pay", '{"order_id": '),
        "should be an object": ("pay", "[]"),
        "no tool named 'describe'": ("describe", OSLO),
        "no tool named 'final_result'": ("final_result", {}),
    }
    run = start("with_tools", calls(*attempts.values()), calls(("pay", order | {"amount": "500"})))
    assert [request.message for request in ended(run, "waiting").requests] == ["Run pay?"]
    for reason, result in zip(attempts, server.seen[1].tool_results, strict=True):
        assert reason in result["error"]
    assert cluster.hits(FLOWS)["pay round"] == 0
    run.cancel()


def test_turns_are_capped(start, server, cluster):
    info = ended(start("with_tools", *[calls(("lookup", {"order_id": "loop"})) for _ in range(9)]), "failed")
    assert "after 4 model calls" in info.error and "max_turns" in info.error
    assert (len(server.seen), cluster.hits(FLOWS)["lookup loop"]) == (4, 3)


def test_a_tool_error_fails_the_agent_and_retrying_the_run_repeats_only_the_tool(start, server, cluster):
    run = start("with_tools", calls(("breaks", {"label": "once"})), says("Fine"))
    assert ended(run, "failed").error == "ConnectionError: the warehouse is away"
    run.retry()
    assert ended(run).output == "Fine"
    assert (len(server.seen), cluster.hits(FLOWS)["once"]) == (2, 2)


def test_passing_faults_go_through_retry_config_and_repeat_no_tool(start, server, cluster):
    faults = fails(429, retry_after=1), fails(503), Answer(None), says("Cut sh", "length")
    assert (
        ended(start("with_tools", calls(("lookup", {"order_id": "f"})), *faults, says("At last"))).output == "At last"
    )
    assert server.seen[2].at - server.seen[1].at >= 0.99
    assert (len(server.seen), cluster.hits(FLOWS)["lookup f"]) == (6, 1)


def test_a_workflow_lends_its_retry_config(start):
    assert ended(start("inheriting", fails(500), says(""), says("ok"))).output == "ok"


def test_without_retry_config_there_is_one_attempt_and_a_parent_can_catch_it(start, server):
    assert ended(start("caught", fails(429, retry_after=7), says("unused"))).output == [429, True, 7]
    assert len(server.seen) == 1


def test_a_timeout_is_retried_for_the_model_and_bounds_a_tool(start, server):
    stall = hangs()
    info = ended(start("hurried", stall, calls(("dawdles", {}))), "failed")
    stall.gate.set()
    assert info.error == "NodeTimeoutError: dawdles did not finish within its timeout of 2 s"
    assert len(server.seen) == 2


def test_a_refused_key_is_not_retried_and_no_key_is_kept(start, server, cluster):
    def quoting(request):
        return fails(401, f"Incorrect API key provided: {request.headers['authorization']}")

    for flow in ("with_tools", "own_key"):
        error = ended(start(flow, quoting), "failed").error
        assert "HTTP 401" in error and "Check the key" in error and len(server.seen) == 1
    for flow in ("broken_key", "accented_key"):
        assert "ModelError" in ended(start(flow, quoting), "failed").error
    kept = b"".join(path.read_bytes() for path in cluster.folder.rglob("*") if path.suffix in (".aof", ".log"))
    assert b"Incorrect API key provided" in kept
    assert KEY.encode() not in kept and b"key-given-in-code" not in kept


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        ("gemini-flash-latest", "set GOOGLE_API_KEY"),
        ("claude-sonnet-5-5", "set ANTHROPIC_API_KEY"),
        ("llama3", "names no provider"),
        ("nobody:x", "Unknown model"),
    ],
)
def test_a_model_that_cannot_be_used_gives_a_one_line_remedy(start, model, remedy):
    error = ended(start("dynamic", input=model), "failed").error
    assert remedy in error and "\n" not in error


def test_an_agent_built_inside_a_parent(start, server, cluster):
    run = start("dynamic", calls(("find", {"order_id": "d"})), says("Found"), input="gpt-4o")
    (request,) = ended(run, "waiting").requests
    cluster.client.answer(request.id, {"confirmed": True}, by="ana")
    assert (request.message, ended(run).output, server.seen[0].body["model"]) == ("Run find?", "Found", "gpt-4o")


def test_model_objects(start, server):
    assert ended(start("scripted")).output == "It is 12.50"
    assert ended(start("fallback", fails(400), fails(503), fails(500), calls(("final_result", OSLO)))).output == OSLO
    assert [request.body["model"] for request in server.seen] == ["first", "second"] * 2


def test_kills_a_pause_and_a_new_instruction_repeat_no_finished_call(start, server, cluster):
    def replace_workers(**env):
        for worker in cluster.workers:
            cluster.kill(worker)
        cluster.worker(slots=2, ready=False, **env)

    stall, payment = hangs(), calls(("pay", {"order_id": "killed", "amount": 500}))
    run = start("with_tools", calls(("lookup", {"order_id": "killed"})), stall, payment, says("Paid"))
    until(lambda: len(server.seen) == 2, 120, "the second model call")
    replace_workers()
    stall.gate.set()
    (request,) = ended(run, "waiting").requests
    assert len(server.seen) == 3 and server.seen[1].body == server.seen[2].body
    assert cluster.hits(FLOWS)["pay killed"] == 0

    replace_workers(CLERK_INSTRUCTION="Reworded")
    cluster.client.answer(request.id, {"confirmed": True}, by="ana")
    info = ended(run)
    assert (info.output, info.messages, info.usage["model_calls"]) == ("Paid", ["Paid"], 3)
    assert len(server.seen) == 4 and server.seen[3].content("system") == ["Reworded"]
    assert (cluster.hits(FLOWS)["lookup killed"], cluster.hits(FLOWS)["pay killed"]) == (1, 1)
