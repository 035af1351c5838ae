"""`readygate run SERVICE`."""

from importlib import import_module
from typing import Annotated

import typer

from readygate.errors import UsageError
from readygate.services import SERVICES, package_of

PASS_FLAGS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True}


def run(context: typer.Context, service: Annotated[str, typer.Argument(help=", ".join(SERVICES))]) -> None:
    """Run one service, set up by flags or READYGATE_* variables.

    Its flags: readygate run taint-writer --help
    """
    if service in ("--help", "-h"):
        print(context.get_help())
        return
    if service not in SERVICES:
        raise UsageError(f"no service is called {service!r}: choose from {', '.join(SERVICES)}")
    from readygate.runtime.service import run_service

    run_service(import_module(f"{package_of(service)}.service").SERVICE, context.args)
