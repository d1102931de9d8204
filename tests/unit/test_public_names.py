"""Plugins that were written against a release keep working."""

import ast
import inspect
import pkgutil
import textwrap
from pathlib import Path

import pytest

LINES = Path(__file__).with_name("public-names.txt").read_text().splitlines()[1:]
PUBLIC = {name: members.split() for name, _, members in (line.partition(":") for line in LINES)}


def attributes_of(kind):
    """With those that only its instances have."""
    found = {*dir(kind), *getattr(kind, "model_fields", ()), *getattr(kind, "__dataclass_fields__", ())}
    for base in kind.__mro__:
        if inspect.isfunction(init := vars(base).get("__init__")) and init.__code__.co_filename.endswith(".py"):
            nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(init))))
            found |= {
                each.attr for each in nodes if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store)
            }
    return found


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_keeps_its_attributes_and_their_arguments(name):
    thing = pkgutil.resolve_name(name)
    for attribute, is_method, arguments in (each.removesuffix(")").partition("(") for each in PUBLIC[name]):
        assert attribute in attributes_of(thing)
        if is_method:
            released = list(filter(None, arguments.split(",")))
            present = [
                each for each in inspect.signature(getattr(thing, attribute)).parameters.values() if each.name != "self"
            ]
            assert [each.name for each in present[: len(released)]] == released
            added = present[len(released) :]
            assert all(each.default is not each.empty or each.kind == each.VAR_KEYWORD for each in added), attribute
