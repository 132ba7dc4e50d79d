"""Writes docs/api.md from the docstrings of the public names: `python docs/make_api.py`."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import daskeval as de

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = "# API\n\n`python docs/make_api.py` writes this page from the docstrings."
_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\S.*)((?:\n +.*)*)", re.MULTILINE)
_LISTS = ("Parameters", "Attributes", "Returns", "Raises")


def build_page() -> str:
    functions = [name for name in de.__all__ if name.islower()]
    functions.sort(key=lambda name: name != "evaluate")
    names = functions + [name for name in de.__all__ if name not in functions]
    index = ["| Name | Purpose |", "|---|---|"]
    for name in names:
        purpose = _convert_markup(inspect.getdoc(getattr(de, name)).partition("\n\n")[0])
        index.append(f"| [`{name}`](#{name.lower()}) | {_join_lines(purpose)} |")
    blocks = [
        INTRODUCTION,
        "\n".join(index),
        *(block for name in names for block in _iter_section(name)),
    ]
    return "\n\n".join(blocks) + "\n"


def _iter_section(name: str) -> Iterator[str]:
    public = getattr(de, name)
    yield f"## {name}"
    if inspect.isfunction(public):
        signature = textwrap.fill(_format_signature(public), 100, subsequent_indent="    ")
        yield f"```text\n{signature}\n```"
    yield from _iter_docstring_blocks(public)
    bases = reversed(public.__mro__) if inspect.isclass(public) else ()
    classes = [base for base in bases if base.__module__.startswith("daskeval")]
    for attribute, member in (item for base in classes for item in vars(base).items()):
        is_documentable = inspect.isfunction(member) or isinstance(member, property)
        if is_documentable and member.__doc__ and not attribute.startswith("_"):
            heading = attribute if isinstance(member, property) else _format_signature(member)
            yield f"### `{name}.{heading}`"
            yield from _iter_docstring_blocks(member)


def _format_signature(function) -> str:
    """As it is in the source, less the annotations: the docstring gives types in words."""
    arguments = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0].args
    arguments.args = [argument for argument in arguments.args if argument.arg != "self"]
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    defaults = function.__kwdefaults__ or {}
    arguments.kw_defaults = [
        ast.Constant(defaults[argument.arg]) if argument.arg in defaults else None
        for argument in arguments.kwonlyargs
    ]
    return f"{function.__name__}({ast.unparse(arguments)})"


def _iter_docstring_blocks(public) -> Iterator[str]:
    summary, *parts = _HEADING.split(inspect.getdoc(public))
    yield _convert_markup(summary.strip())
    for heading, body in zip(parts[::2], map(str.strip, parts[1::2]), strict=True):
        if heading == "Examples":
            yield f"```pycon\n{body}\n```"
        elif heading in _LISTS:
            yield f"**{heading}**"
            yield "\n".join(_format_entry(*entry) for entry in _ENTRY.findall(body))
        else:
            yield f"**{heading}**\n\n{_convert_markup(body)}"


def _format_entry(head: str, description: str) -> str:
    name, _, kind = head.partition(" : ")
    line = f"- `{name}`" + (f" ({kind})" if kind else "")
    return _convert_markup(f"{line}: {_join_lines(description)}" if description else line)


def _convert_markup(text: str) -> str:
    return text.replace("``", "`")


def _join_lines(text: str) -> str:
    return " ".join(text.split())


if __name__ == "__main__":
    PAGE.write_text(build_page(), encoding="utf-8")
