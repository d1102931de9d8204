"""Words the parts of an answer of `why` that the command and the web page share."""

from collections.abc import Iterator, Sequence
from typing import Any

from abreast.api.tenants import OTHER_TENANT
from abreast.api.text import agree, count, first_few, singular

# Not only gangs with a lower number: one that drains or earmarks keeps its turn, and may be of another queue.
FIRST_CLAIM = "these have first claim"
OUT_OF_TIME = "not every change could be tried in time"


def funnel_title(funnel: dict[str, Any]) -> str:
    where = f", on {funnel['flavor']}" if "flavor" in funnel else ""
    return f"Nodes for {count(funnel['members'], 'member')} like {funnel['example']}{where}"


def funnel_steps(funnel: dict[str, Any], fitting: str) -> Iterator[tuple[int, str]]:
    """Yields how many nodes are left at each step. `fitting` names those that fit."""
    yield funnel["nodes"], "in the cluster"
    for each in funnel["filters"]:
        yield each["left"], f"after {agree(each['removed'], singular(each['reason']), each['reason'])}"
    yield len(funnel["fitting"]), "fit" + f", with room for {funnel['room']}: {fitting}" * bool(funnel["fitting"])


def spare_line(spares: dict[str, Any]) -> str:
    wanted, nodes = count(spares["wanted"], "spare"), spares["nodes"]
    if not nodes:
        return f"It needs room for {wanted} too"
    return f"It has {len(nodes)} of {wanted}, on {first_few(list(dict.fromkeys(nodes)))}"


def gangs_ahead(ahead: Sequence[str]) -> list[str]:
    others = ahead.count(OTHER_TENANT)
    return [f"{count(others, 'gang')} of other tenants"] * bool(others) + [
        each for each in ahead if each != OTHER_TENANT
    ]


def exceeded_limits(answer: dict[str, Any]) -> list[dict[str, Any]]:
    """An older operator does not say which they are."""
    return [each for each in answer.get("queue", {}).get("limits", ()) if each.get("exceeded", True)]


def limit_line(limit: dict[str, Any]) -> str:
    return f"{limit['limit']} {limit['resource']}, and the gang wants {limit['wanted']}"


def earmark_lines(answer: dict[str, Any]) -> list[str]:
    marks = answer.get("queue", {}).get("earmarks", ())
    return [f"it has earmarked the next {each['resource']} that the queue {each['queue']} may use" for each in marks]


def outlook(answer: dict[str, Any]) -> tuple[str, list[str]] | None:
    """A heading and its lines: what would let the gang start."""
    if answer.get("fitsNow"):
        if answer["reason"] in ("TimedOut", "Suspended", "BackingOff"):
            return "It fits now", ["It would start if it were in line."]
        return "It fits now", ["If it still doesn't start, run `kubectl abreast doctor`."]
    if "suggestions" in answer:
        found, is_partial = answer["suggestions"], answer.get("note") == OUT_OF_TIME
        nothing = "None of the changes that were tried" if is_partial else "No single small change"
        return "It would start if you" if found else f"{nothing} would start it", found
    return None
