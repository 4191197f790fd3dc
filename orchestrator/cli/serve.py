"""`serve`, `dev` and `token`."""

import contextlib
import dataclasses
import importlib.util
import signal
from collections.abc import Iterator
from typing import Annotated

import typer

from orchestrator.cli.connection import connect
from orchestrator.cli.options import AsJson
from orchestrator.cli.terminal import command, print_json, print_table, remark, say
from orchestrator.errors import OrchestratorError

Port = Annotated[int, typer.Option(min=0, max=65535, metavar="P", help="0 takes any that is free.")]


def register(app: typer.Typer) -> None:
    for function in (serve, dev):
        app.command()(function)
    group = typer.Typer(no_args_is_help=True, help="Create, list and revoke the tokens of the HTTP service.")
    group.command("create")(create_token)
    group.command("list")(list_tokens)
    group.command("revoke")(revoke_token)
    app.add_typer(group, name="token")


@contextlib.contextmanager
def _serving() -> Iterator[None]:
    """Checks for the extra, and makes Ctrl-C and SIGTERM an orderly end."""
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn", "jinja2", "python_multipart"))):
        raise OrchestratorError(
            "The HTTP service is not installed. Add the extra `web`, or `all` for Flower too. In the project's "
            "clone: pip install '.[all]'"
        )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        yield


def serve(
    host: Annotated[str, typer.Option(metavar="H", help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8000,
) -> None:
    """Serve the HTTP API and the pages.

    It needs Redis only, and not the flows' code.
    """
    with _serving(), connect() as connection:
        from orchestrator.web.app import create_app, listen, server

        with listen(host, port) as listener:
            remark(f"Serving on http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
            remark(f"For a token to sign in with: {command('token', 'create', 'NAME', '--role', 'operate')}")
            server(create_app(connection.store, connection.settings)).run([listener])


def dev(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="P", help="For the pages.", show_default="8000 if free")
    ] = None,
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="How many nodes run at once.")] = 4,
) -> None:
    """Run Redis, a worker, the pages and Flower together.

    Prints a link that signs you in. Ctrl-C stops them all.
    """
    with _serving():
        from orchestrator.cli.development import develop

        develop(port, concurrency)


def create_token(
    name: Annotated[str, typer.Argument(help="The person or service. The audit log shows it.", show_default=False)],
    role: Annotated[
        list[str],
        typer.Option(metavar="R", help="submit, review, audit, operate, or one that a request names. Repeatable."),
    ],
    delegate: Annotated[
        bool, typer.Option("--delegate", help="It may start and answer for a person, with any of its roles.")
    ] = False,
) -> None:
    """Print a new token, and only that. It cannot be shown again."""
    from orchestrator.store import access

    if any("," in one for one in role):
        raise OrchestratorError("Give --role once for each role, as in: --role submit --role review")
    with connect() as connection:
        print(access.create_token(connection.store, name, role, delegate))
    if named := sorted(set(role) - {"submit", "review", "audit", "operate"}):
        remark(f"Not built in, and good only for requests that name it: {', '.join(named)}.", "dim")


def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens, without their secrets."""
    from orchestrator.store import access

    with connect() as connection:
        tokens = access.tokens(connection.store)
    if as_json:
        print_json([dataclasses.asdict(token) for token in tokens])
    elif tokens:
        print_table(
            ["ID", "NAME", "ROLES", "CREATED"],
            ([t.id, t.name + " (delegate)" * t.delegate, ", ".join(t.roles), t.created_at] for t in tokens),
        )
    else:
        remark(f"There is no token. Make one: {command('token', 'create', 'NAME', '--role', 'operate')}")


def revoke_token(
    which: Annotated[str, typer.Argument(metavar="NAME_OR_ID", help="A name stands for all its tokens.")],
) -> None:
    """End a token at once, and every sign-in made with it. A name's single sign-ons end too."""
    from orchestrator.store import access

    with connect() as connection:
        for token in access.revoke(connection.store, which):
            say(f"Revoked {token.id} of {token.name}.")
