"""Rounds, arguments, jumps and questions in the automa style."""

import pytest

from orchestrator import RetryConfig
from orchestrator.automa import ArgsMappingRule, Event, From, GraphAutoma, ResultDispatchingRule, worker

EFFECTS = []


class Mapping(GraphAutoma):
    @worker(is_start=True)
    async def left(self, x: int, scale: int = 1):
        return {"a": x * scale, "b": 2, "unused": 3}

    @worker(is_start=True, result_dispatching_rule=ResultDispatchingRule.IN_ORDER)
    def right(self, x: int):
        return [x, -x]

    @worker(dependencies=["left"], args_mapping_rule=ArgsMappingRule.UNPACK)
    def unpacked(self, b, a):
        return a, b

    @worker(dependencies=["unpacked"], args_mapping_rule=ArgsMappingRule.UNPACK)
    def spread(self, *items):
        return sum(items)

    @worker(dependencies=["right"])
    def first(self, share):
        return share

    @worker(dependencies=["right", "spread"], args_mapping_rule=ArgsMappingRule.MERGE)
    def merged(self, results):
        return results

    @worker(dependencies=["merged"], args_mapping_rule=ArgsMappingRule.SUPPRESSED)
    def quiet(self, *args, scale=None):
        return [args, scale]

    @worker(dependencies=["quiet", "first"], is_output=True)
    def end(self, quiet, first, merged=From("merged"), absent=From("nobody", "default")):
        return [quiet, first, merged, absent]


def test_every_way_of_passing_arguments(h):
    assert h.start(Mapping, {"x": "3", "scale": 10}).result() == [[[], 10], 3, [-3, 32], "default"]
    assert h.start(Mapping, 3).result() == [[[], None], 3, [-3, 5], "default"]
    assert "needs 'x'" in h.start(Mapping).wait().error


def test_an_input_cannot_stand_in_for_a_result(h):
    assert h.start(Mapping, {"x": 3, "first": "forged", "share": "forged"}).result()[1] == 3


class InRounds(GraphAutoma):
    @worker(is_start=True, retry_config=RetryConfig(initial_delay=60))
    def slow(self):
        EFFECTS.append("slow")
        if EFFECTS.count("slow") < 3:
            raise ConnectionError

    @worker(is_start=True)
    def fast(self):
        self.ferry_to("target", 1)
        self.ferry_to("target", n=2)
        EFFECTS.append("fast went on")

    @worker(dependencies=["slow", "never"])
    def target(self, n):
        EFFECTS.append(n)

    @worker()
    def never(self): ...


def test_nothing_starts_before_the_round_ends_and_two_jumps_both_run(h, effects):
    info = h.start(InRounds).wait()
    assert (info.status, info.output) == ("completed", None)
    assert effects == ["slow", "fast went on", "slow", "slow", 1, 2]


class Loop(GraphAutoma):
    rounds = 0

    @worker(is_start=True)
    def count(self, target="done"):
        self.rounds += 1
        return self.rounds

    @worker(dependencies=["count"])
    def decide(self, rounds, target="done"):
        self.ferry_to("count" if rounds < 3 else target)
        if rounds == 3 and target == "also":
            self.ferry_to("done")

    @worker(is_output=True)
    def done(self, rounds=From("count")):
        EFFECTS.append("done")
        return rounds

    @worker(is_output=True)
    def also(self): ...

    @worker()
    def early(self, value=From("done")): ...

    @worker()
    def nowhere(self): ...


def test_a_loop_counts_on_self_for_one_run(h):
    assert [h.start(Loop).result() for _ in range(2)] == [3, 3]


@pytest.mark.parametrize(
    ("target", "error"),
    [
        ("typo", "AutomaRuntimeError: decide jumps to 'typo', which is not a worker of Loop"),
        ("also", "AutomaRuntimeError: Loop can have one output, but also and done"),
        ("early", "WorkerArgsInjectionError: early takes From('done'), which has not run"),
    ],
)
def test_mistakes_fail_the_run_by_name(h, effects, target, error):
    assert h.start(Loop, {"target": target}).wait().error.startswith(error)
    assert effects == []


def test_a_run_that_misses_its_output_says_so(h):
    assert "never ran" in h.start(Loop, {"target": "nowhere"}).wait().warnings[0]


class Paused(GraphAutoma):
    def __init__(self):
        super().__init__()
        self.made = ["in __init__"]

    @worker(is_start=True, is_output=True)
    def early_output(self):
        self.made.append("by a worker")
        return "early"

    @worker(dependencies=["early_output"])
    def ask(self, _):
        self.ferry_to("after", "own jump")
        EFFECTS.append(self.idempotency_key)
        try:
            answers = [self.interact_with_human(Event(event_type="approve", data=n)).data for n in range(2)]
        except Exception:
            answers = "swallowed"
        self.ferry_to("after", answers)

    @worker(dependencies=["early_output"])
    def sibling(self, _, fail=False):
        if fail and "mended" not in EFFECTS:
            raise OSError("the sibling failed")
        self.ferry_to("after", "sibling's jump")

    @worker()
    def after(self, value):
        EFFECTS.append([value, self.made])


def test_a_pause_drops_nothing_and_answers_match_by_order(h, effects):
    run = h.start(Paused)
    for n, answer in enumerate(["one", "two"]):
        (request,) = run.wait().requests
        assert request.payload == {"event_type": "approve", "data": n}
        h.deploy()
        h.answer(request.id, answer)
    assert run.result() == "early"
    made = ["in __init__", "by a worker"]
    assert effects[3:] == [["own jump", made], [["one", "two"], made], ["sibling's jump", made]]
    assert len(set(effects[:3])) == 1


def test_a_pause_does_not_hide_a_siblings_error(h, effects):
    run = h.start(Paused, {"fail": True})
    info = run.wait()
    assert (info.error, info.requests) == ("OSError: the sibling failed", [])
    effects.append("mended")
    run.retry()
    h.will_answer("yes", times=2)
    assert run.result() == "early"


class Skipping(GraphAutoma):
    noted = False

    @worker(is_start=True, is_output=True)
    def ask(self):
        if not self.noted:
            self.noted = True
            self.interact_with_human(Event(event_type="note"))
        feedback = self.interact_with_human(Event(event_type="payment"))
        return [feedback.data, feedback.interaction_id]


def test_an_answer_never_serves_a_question_of_another_type(h):
    run = h.start(Skipping)
    h.will_answer("noted")
    (request,) = run.wait().requests
    h.answer(request.id, None)
    assert (request.message, run.result()) == ("payment", [None, request.id])


class Clash(GraphAutoma):
    total = 0

    @worker(is_start=True)
    def one(self):
        self.total += 1

    @worker(is_start=True)
    def two(self):
        self.total += 1


def test_two_workers_of_a_round_cannot_change_one_attribute(h):
    assert "both changed self.total" in h.start(Clash).wait().error


class Deadline(GraphAutoma):
    @worker(is_start=True, is_output=True)
    async def ask(self):
        try:
            return (await self.request_feedback_async(Event(data="Quick?"), timeout=5)).data
        except TimeoutError:
            return "too late"


def test_request_feedback_is_a_request_with_a_deadline(h):
    run = h.start(Deadline)
    assert run.wait().requests[0].message == "Quick?"
    h.skip(6)
    assert run.result() == "too late"


class Inner(GraphAutoma):
    def __init__(self, factor=1):
        super().__init__()
        self.factor = factor

    @worker(is_start=True, is_output=True)
    def scale(self, order: dict, unit="?"):
        self.interact_with_human(Event(data="Scale?"))
        return f"{order['n'] * self.factor} {unit}"


class Outer(GraphAutoma):
    def __init__(self):
        super().__init__(name="outer")
        self.add_worker("double", Inner(2), dependencies=["begin"])
        self.add_worker("same", Inner, dependencies=["begin"])
        self.add_func_as_worker("both", lambda *parts: [self.name, *parts], dependencies=["double"], is_output=True)
        self.add_dependency("both", "same")

    @worker(is_start=True)
    def begin(self, n):
        return {"n": n}


def test_nested_automa_get_results_and_keywords_and_ask_together(h):
    run = h.start(Outer, {"n": 4, "unit": "kg"})
    assert len(run.wait().requests) == 2
    h.will_answer("yes", times=2)
    assert run.result() == ["outer", "8 kg", "4 kg"]
