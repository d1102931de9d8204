"""Evaluates a device selector, which is an expression in CEL.

One evaluation takes about a millisecond, and a cluster may have 40,000 devices. So a selector notes which attributes it
has read, and devices that agree in those share one answer.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import cache, reduce
from typing import Any

import celpy
import lark
from celpy.celparser import CELParseError
from celpy.celtypes import BoolType, IntType, MapType, StringType
from celpy.evaluation import Activation, CELEvalError, Evaluator, base_functions

from abreast.api.devices import Device
from abreast.placement.devices.cel_types import FUNCTIONS, Quantity, version

_MAX_STEPS = 100_000  # for one selector over all devices: a second or two
_MACROS = {"has", "dyn", "map", "filter", "all", "exists", "exists_one", "bind"}
_TYPES: dict[str, Callable[[Any], Any]] = {"int": IntType, "bool": BoolType, "string": StringType, "version": version}
_NO_SUCH_KEY = ("no such key", "no such member in mapping")


class Selector:
    """Once `objection` is set, Abreast can't tell what kube-scheduler makes of it, and its answers mean nothing."""

    def __init__(self, text: str) -> None:
        self._steps = 0
        self._read: dict[tuple[str, str], None] = {}  # such as ("capacity", "gpu.nvidia.com/memory")
        self._reads_all = False
        self._answers: dict[Hashable, bool | None] = {}
        self._tree, self.objection = _compile(text)

    def matches(self, device: Device) -> bool | None:
        """`None` means that it reads something that the device lacks, which kube-scheduler takes as an error."""
        if self.objection:
            return None
        if (key := self._key(device)) not in self._answers:
            before = len(self._read), self._reads_all
            answer = self._evaluate(device)
            if before != (len(self._read), self._reads_all):
                self._answers.clear()
            self._answers[key := self._key(device)] = answer
        return self._answers[key]

    def spend(self) -> None:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise TimeoutError("it takes too long")

    def note(self, part: str, name: str | None) -> None:
        """Records that the expression has read this attribute or capacity. `None` stands for all of them."""
        if name is None:
            self._reads_all = True
        else:
            self._read[part, name] = None

    def _key(self, device: Device) -> Hashable:
        if self._reads_all:
            return device.id.driver, device.shareable, *device.attributes.items(), *device.capacity.items()
        values = [
            device.attributes.get(name) if part == "attributes" else _capacities(device).get(name)
            for part, name in self._read
        ]
        return device.id.driver, device.shareable, *values

    def _evaluate(self, device: Device) -> bool | None:
        try:
            attributes = {name: _TYPES[kind](value) for name, (kind, value) in device.attributes.items()}
            fields = {
                "driver": StringType(device.id.driver),
                "allowMultipleAllocations": BoolType(device.shareable),
                "attributes": _Domains(self, "attributes", attributes),
                "capacity": _Domains(self, "capacity", _capacities(device)),
            }
            answer = _Evaluator(self._tree, Activation(functions=FUNCTIONS), self).evaluate({"device": MapType(fields)})
            if isinstance(answer, BoolType):
                return bool(answer)
            self.objection = "its value is not true or false"
        except CELEvalError as error:
            if str(error.args[0]).startswith(_NO_SUCH_KEY):
                return None
            self.objection = str(error.args[0]).partition(" (in activation")[0][:80]
        except Exception as error:  # the library lets some of Python's own through, such as RecursionError
            self.objection = str(error)[:80]
        return None


def _capacities(device: Device) -> dict[str, Quantity]:
    return {device.full_name(name): Quantity(each.value) for name, each in device.capacity.items()}


@cache
def _environment() -> celpy.Environment:
    return celpy.Environment()


def _compile(text: str) -> tuple[Any, str | None]:
    try:
        tree = _environment().compile(text)
    except CELParseError:
        return None, "its syntax is not known"
    calls = [each.children[0] for each in tree.find_data("ident_arg")]
    calls += [each.children[1] for each in tree.find_data("member_dot_arg")]
    unknown = {str(name) for name in calls} - {*base_functions, *FUNCTIONS, *_MACROS}
    return tree, f"the function {min(unknown)} is not known" if unknown else None


class _Evaluator(Evaluator):
    """Adds `cel.bind`, and a limit on the work."""

    def __init__(self, ast: Any, activation: Activation, selector: Selector) -> None:
        super().__init__(ast, activation)
        self._selector = selector

    def sub_evaluator(self, ast: Any) -> "_Evaluator":
        return _Evaluator(ast, self.activation, self._selector)

    def visit_children(self, tree: Any) -> list[Any]:
        self._selector.spend()
        return super().visit_children(tree)

    def member_dot_arg(self, tree: Any) -> Any:
        name = tree.children[1]
        if name in ("all", "exists"):  # the library's own lose the error of a missing attribute
            if isinstance(items := self.visit(tree.children[0]), CELEvalError):
                return items
            answers = map(self.build_ss_macro_eval(tree), items)
            return reduce(FUNCTIONS["_&&_" if name == "all" else "_||_"], answers, BoolType(name == "all"))
        return self._bind(tree) if name == "bind" else super().member_dot_arg(tree)

    def _bind(self, tree: Any) -> Any:
        variable, value, body = tree.children[2].children
        (name,) = variable.scan_values(lambda each: isinstance(each, lark.Token))
        try:
            return self.sub_evaluator(body).evaluate({str(name): self.visit(value)})
        except CELEvalError as error:
            return error


class _Watched(MapType):
    """A map that tells the selector what is read of it."""

    def __init__(self, selector: Selector, part: str, items: Any, domain: str | None = None) -> None:
        super().__init__({StringType(name): value for name, value in items.items()})
        self._selector, self._part, self._domain = selector, part, domain

    def __getitem__(self, key: Any) -> Any:
        self._note(key)
        return super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        self._note(key)
        return super().__contains__(key)

    def __iter__(self) -> Iterator[Any]:
        self._note(None)
        return super().__iter__()

    def __len__(self) -> int:
        self._note(None)
        return super().__len__()

    def keys(self) -> Any:
        self._note(None)
        return super().keys()

    def _note(self, key: object) -> None:
        self._selector.note(self._part, None if key is None or self._domain is None else f"{self._domain}/{key}")


class _Domains(_Watched):
    """A device's attributes or capacities, by domain. An unknown domain has none, and is no error."""

    def __init__(self, selector: Selector, part: str, by_full_name: dict[str, Any]) -> None:
        domains: dict[str, dict[str, Any]] = {}
        for full_name, value in by_full_name.items():
            domain, _, name = full_name.partition("/")
            domains.setdefault(domain, {})[name] = value
        super().__init__(selector, part, {name: _Watched(selector, part, each, name) for name, each in domains.items()})

    def __getitem__(self, key: Any) -> Any:
        return dict.get(self, key, _Watched(self._selector, self._part, {}, str(key)))
