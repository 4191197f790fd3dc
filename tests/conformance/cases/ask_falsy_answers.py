"""False, 0, "" and [] are answers like any other."""

from orchestrator import START, Context, RequestInput, Workflow, node


def ask(node_input):
    yield RequestInput(message=node_input)


@node(rerun_on_resume=True)
async def survey(ctx: Context, node_input):
    return [await ctx.run_node(ask, question) for question in node_input]


root = Workflow(name="ask_falsy_answers", edges=[(START, survey)])
INPUT = ["gift?", "tip?", "note?", "extras?"]
ANSWERS = {"gift?": False, "tip?": 0, "note?": "", "extras?": []}
EXPECT = {"status": "completed", "output": [False, 0, "", []], "asked": ["extras?", "gift?", "note?", "tip?"]}
