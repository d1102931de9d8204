"""Implements `abreast why`, which explains why a gang is waiting."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from abreast.cli.completion import gang_names
from abreast.cli.options import Source, output_option, source_options
from abreast.cli.output import columns, echo, line, show, some, styled
from abreast.inquiry.time_words import end_lines, pop_now, relative, start_lines, when

if TYPE_CHECKING:
    from abreast.kube.client import Client

Answer = dict[str, Any]


@click.command()
@click.argument("subject", required=False, metavar="[GANG | KIND/NAME]", shell_complete=gang_names)
@click.option("--all-namespaces", "-A", is_flag=True, help="With no name: list the gangs of every namespace.")
@output_option
@source_options
def why(subject: str | None, all_namespaces: bool, output: str | None, source: Source) -> None:
    """Say why a gang waits, and what would let it start.

    With no name, list the gangs that have not started, and those with a member that is not Ready.
    """
    if subject and all_namespaces:
        raise click.UsageError("a name needs its namespace, so use -n and not -A")
    if subject:
        answer = _explain(source, subject)
        now = pop_now(answer)
        show(answer, output, lambda wide: _as_text(answer, wide, now))
    elif (gangs := _waiting(source, all_namespaces)) or output in ("json", "yaml"):
        show({"gangs": gangs}, output, lambda wide: _as_table(gangs, all_namespaces, wide))
    else:
        echo(["No gang is waiting" + ("." if all_namespaces else " here; try -A.")], err=True)


def _explain(source: Source, text: str) -> Answer:
    from abreast.inquiry.asking import NoAnswerError

    async def live(client: "Client") -> Answer:
        try:
            return await source.ask(client, "Why", {"subject": text})
        except NoAnswerError as error:
            from abreast.inquiry.subject import parse_subject
            from abreast.inquiry.tenant_view import from_status, own_objects

            subject = parse_subject(text, source.namespace or client.credentials.namespace)
            own = await own_objects(client, subject.key.namespace, with_pods=subject.kind != "gang")
            echo([f"Warning: {error}."], err=True)
            return from_status(own, subject)

    return source.answer("Why", {"subject": text}) if source.dump_file else source.target.run(live)


def _waiting(source: Source, everywhere: bool) -> list[Answer]:
    from abreast.inquiry.subject import waiting_gangs
    from abreast.inquiry.tenant_view import own_objects
    from abreast.inquiry.what_if import WhatIf

    async def live(client: "Client") -> list[Answer]:
        namespace = "" if everywhere else source.namespace or client.credentials.namespace
        return waiting_gangs(await own_objects(client, namespace, with_pods=False), namespace)

    if source.dump_file is None:
        return source.target.run(live)
    dump, namespace = source.load()
    return waiting_gangs(WhatIf.of(dump).cache, "" if everywhere else namespace)


def _as_table(gangs: list[Answer], everywhere: bool, wide: bool) -> Iterator[str]:
    fields = [*["namespace"] * everywhere, "name", "phase", *["queue", "place"] * wide, "reason", "message"]
    rows = [[styled(each[field]) if field == "phase" else each[field] for field in fields] for each in gangs]
    return columns([[field.upper() for field in fields], *rows])


def _as_text(answer: Answer, wide: bool, now: datetime) -> Iterator[str]:
    from abreast.api.text import number
    from abreast.inquiry import why_words as words

    name, reason = f"{answer['namespace']}/{answer['name']}", f" ({answer['reason']})" if answer["reason"] else ""
    yield line(styled(name, bold=True), " is ", styled(answer["phase"] or "new"), reason)
    yield f"  {answer['message']}"
    if "note" in answer:
        yield f"  Note: {answer['note']}."
    yield from start_lines(answer, now)
    yield from end_lines(answer, now)
    if answer["usage"]:
        yield f"  It has used {', '.join(f'{number(n)} hours of {name}' for name, n in answer['usage'].items())}."
    if answer["stops"]:
        yield from _heading("It was stopped")
        yield from columns([[when(each["at"], now), each["reason"], each["message"]] for each in answer["stops"]], "  ")

    yield from _heading("Members")
    fields = ("needed", "present", "bound", "missing")
    rows = [[each["role"] or "(all)", *(each[field] for field in fields)] for each in answer["members"]]
    yield from columns([["ROLE", *map(str.upper, fields)], *rows], "  ")
    if "spares" in answer:
        yield f"  {words.spare_line(answer['spares'])}."

    for funnel in answer.get("funnels", ()):
        yield from _heading(words.funnel_title(funnel))
        yield from columns(list(map(list, words.funnel_steps(funnel, some(funnel["fitting"], wide=wide)))), "  ")

    queue = answer.get("queue", {})
    limits = queue.get("limits", ()) if wide else words.exceeded_limits(answer)
    earmarks = words.earmark_lines(answer)
    if queue.get("place") or limits or earmarks:
        yield from _heading(f"Queue {queue['name']}")
        if queue["place"]:
            ahead = words.gangs_ahead(queue["ahead"])
            yield f"  number {queue['place']} in line"
            yield from [f"  {words.FIRST_CLAIM}: {some(ahead, wide=wide)}"] * bool(ahead)
        yield from (f"  {words.limit_line(each)}" for each in limits)
        yield from (f"  {each}" for each in earmarks)

    if answer.get("waitsFor"):
        yield from _heading("It starts once these pods have gone")
        shown = answer["waitsFor"] if wide else answer["waitsFor"][:10]
        rows = [
            [each["pod"], each["node"], relative(each["until"], now) if each["until"] else "not begun"]
            for each in shown
        ]
        yield from columns([["POD", "NODE", "GRACE PERIOD ENDS"], *rows], "  ")
        if more := len(answer["waitsFor"]) - len(shown):
            yield f"  and {more} more; -o wide shows all"
    elif outlook := words.outlook(answer):
        yield from _heading(outlook[0])
        yield from (line("  ", styled(each, "green")) for each in outlook[1])


def _heading(text: str) -> Iterator[str]:
    yield ""
    yield styled(text, bold=True)
