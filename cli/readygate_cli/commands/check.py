"""`readygate check`."""

from typing import Annotated

import typer

from readygate.errors import ReadygateError, UsageError
from readygate_cli.options import Output

Files = Annotated[
    list[str] | None,
    typer.Option("--filename", "-f", metavar="FILE", help="A YAML or JSON file, a folder, or - for standard input."),
]
# A shell turns `-f *.yaml` into one flag and several words.
MoreFiles = Annotated[list[str] | None, typer.Argument(metavar="FILE", help="More of the same.")]


def named_files(files: list[str] | None, more: list[str] | None) -> list[str]:
    if not (files or more):
        raise UsageError("name a file or a folder with -f, or standard input with -f -")
    return [*(files or ()), *(more or ())]


def check(
    files: Files = None,
    more: MoreFiles = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    output: Output = None,
    # Taken and ignored, so that an alias with these flags works for every command.
    _kubeconfig: Annotated[str | None, typer.Option("--kubeconfig", hidden=True)] = None,
    _context: Annotated[str | None, typer.Option("--context", hidden=True)] = None,
) -> None:
    """Validate manifests offline, as the API server and admission would.

    \b
    Examples:
      readygate check -f rule.yaml
      readygate check --strict -f manifests/
      kustomize build . | readygate check -f -
    """
    from readygate_cli.check.review import review_files
    from readygate_cli.check.text import print_findings
    from readygate_cli.manifests import find_sources
    from readygate_cli.output import console, counted, print_document

    sources = find_sources(named_files(files, more))
    review = review_files(sources)
    if not (review.checked or review.skipped or review.findings):
        raise ReadygateError(f"there is no object in {', '.join(source.name for source in sources)}")
    errors, warnings = review.count("error"), review.count("warning")
    passed = not errors and not (strict and warnings)
    if output:
        counts = {"checked": review.checked, "skipped": review.skipped}
        print_document({"passed": passed, **counts, "findings": review.findings}, output)
    else:
        print_findings(console(), review.findings)
        skipped = f" Skipped {review.skipped} of other kinds." if review.skipped else ""
        found = f"{counted(errors, 'error')}, {counted(warnings, 'warning')}"
        print(f"Checked {counted(review.checked, 'object')}: {found}.{skipped}")
    raise typer.Exit(0 if passed else 1)
