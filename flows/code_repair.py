"""Check, fix and check again: a loop in a parent. The source is parsed as Python and never run."""

import ast
import io
import re
import warnings

from pydantic import BaseModel

from orchestrator import START, Context, Workflow, node

MAX_ROUNDS = 10
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_TRAILING_SPACE = "trailing whitespace"
_NO_NEWLINE = "no newline at the end"


class Problem(BaseModel):
    line: int
    column: int
    message: str


class Draft(BaseModel):
    source: str
    problems: list[Problem]


class Repair(Draft):
    clean: bool
    rounds: int


@node
def check(node_input: str) -> Draft:
    """Python reports one syntax error at a time; style is looked at once there is none."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(node_input)
    except SyntaxError as error:
        problem = Problem(line=error.lineno or 1, column=error.offset or 1, message=error.msg)
        return Draft(source=node_input, problems=[problem])
    except (ValueError, RecursionError, MemoryError) as error:
        return Draft(source=node_input, problems=[Problem(line=1, column=1, message=f"cannot be parsed: {error}")])
    strings = (part for part in ast.walk(tree) if isinstance(part, ast.Constant | ast.JoinedStr))
    inside_strings = {line for part in strings for line in range(part.lineno, part.end_lineno or 0)}
    lines = _lines(node_input)
    problems = [
        Problem(line=number, column=len(text.rstrip(" \t")) + 1, message=_TRAILING_SPACE)
        for number, (text, _) in enumerate(lines, 1)
        if text.endswith((" ", "\t")) and number not in inside_strings
    ]
    if lines and not lines[-1][1]:
        problems.append(Problem(line=len(lines), column=len(lines[-1][0]) + 1, message=_NO_NEWLINE))
    return Draft(source=node_input, problems=problems)


@node
def fix(node_input: Draft) -> str:
    lines = _lines(node_input.source)
    for problem in node_input.problems:
        if problem.line <= len(lines):
            text, ending = lines[problem.line - 1]
            if problem.message == _NO_NEWLINE:
                ending = lines[0][1] or "\n"
            lines[problem.line - 1] = _fixed(text, problem), ending
    return "".join(text + ending for text, ending in lines)


@node
async def repair(ctx: Context, node_input: str) -> Repair:
    draft = await ctx.run_node(check, node_input)
    rounds = 0
    while draft.problems and rounds < MAX_ROUNDS:
        source = await ctx.run_node(fix, draft)
        if source == draft.source:
            break
        draft = await ctx.run_node(check, source)
        rounds += 1
    return Repair(source=draft.source, problems=draft.problems, clean=not draft.problems, rounds=rounds)


def _fixed(text: str, problem: Problem) -> str:
    before, after = text[: problem.column - 1], text[problem.column - 1 :]
    if problem.message == _TRAILING_SPACE:
        return before
    if problem.message == "expected ':'" and (not after.strip() or after.lstrip().startswith("#")):
        return before.rstrip() + ":" + before[len(before.rstrip()) :] + after
    if "#" in after:
        return text  # whatever we append might land in a comment
    if problem.message.endswith("was never closed") and after[:1] in _CLOSERS:
        return text.rstrip() + _CLOSERS[after[0]]
    if problem.message.startswith("Missing parentheses in call to 'print'"):
        return before + re.sub(r"^print\s+(.*?)\s*$", r"print(\1)", after)
    return text


def _lines(source: str) -> list[tuple[str, str]]:
    """Each line and its ending, split where Python's parser splits."""
    lines = io.StringIO(source, newline="").readlines()
    return [(text := line.rstrip("\r\n"), line[len(text) :]) for line in lines]


code_repair = Workflow(
    name="code_repair",
    description="Repairs small slips in Python source, in rounds, until it is clean.",
    edges=[(START, repair)],
)
