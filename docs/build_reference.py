"""Writes reference.md from the docstrings: `python docs/build_reference.py`."""

import ast
import dataclasses
import inspect
from pathlib import Path
from typing import Any

import jaxnn

DOCS = Path(__file__).resolve().parent
HEAD = """# Reference

Built from the docstrings by `python docs/build_reference.py`. Each name links to its source, and
`help(name)` has its arguments in full.
"""


def summary(thing: Any) -> str:
    paragraph = (inspect.getdoc(thing) or "").split("\n\n")[0]
    return " ".join(paragraph.split()).replace("|", r"\|")


def arguments(thing: Any) -> str:
    if dataclasses.is_dataclass(thing):
        return ", ".join(inspect.signature(thing).parameters)
    if inspect.isclass(thing):
        return ""
    parsed = ast.parse(inspect.cleandoc("\n" + inspect.getsource(thing))).body[0].args
    for argument in ast.walk(parsed):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return ast.unparse(parsed).removeprefix("self").lstrip(", ")


def row(name: str, thing: Any) -> str:
    source = Path(inspect.getsourcefile(thing)).relative_to(Path(jaxnn.__file__).parent)
    return f"| [`{name}`](../jaxnn/{source.as_posix()})`({arguments(thing)})` | {summary(thing)} |"


def members(module: Any) -> list[str]:
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    rows = []
    for name in getattr(module, "__all__", own):
        thing = getattr(module, name)
        is_code = inspect.isfunction(thing) or inspect.isclass(thing)
        if is_code and not name.startswith("_") and thing.__doc__:
            rows.append(row(name, thing))
    return rows


def reference() -> str:
    names = [name for name in jaxnn.__all__ if inspect.ismodule(getattr(jaxnn, name))]
    modules = {
        f"jaxnn.{name}": getattr(jaxnn, name) for name in ["estimators", *names, "spectra", "plot"]
    }
    sections = [
        "\n".join(
            [f"## `{name}`\n\n{summary(module)}\n\n| Name | Summary |\n|---|---|", *members(module)]
        )
        for name, module in ({"jaxnn": jaxnn} | modules).items()
    ]
    return "\n".join([HEAD, "\n\n".join(sections), ""])


if __name__ == "__main__":
    (DOCS / "reference.md").write_text(reference(), encoding="utf-8")
