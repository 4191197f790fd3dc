import sys

from orchestrator import START, Agent, Workflow, node


def imported() -> list[str]:
    return [name for name in ("pydantic_ai", "openai", "anthropic") if name in sys.modules]


echo = Agent(name="echo", model="openai:scripted")
elsewhere = Agent(name="elsewhere", model="claude-sonnet-5-5", queue="other")
keyless = Agent(name="keyless", model="gemini-flash-latest")

many = Workflow(name="many", edges=[(START, node(echo, parallel_worker=True))])
one = Workflow(name="one", edges=[(START, echo)])
loaded = Workflow(name="loaded", edges=[(START, imported)])
