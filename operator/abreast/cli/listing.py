"""Implements `abreast list`, which shows what runs and what waits, in start order."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from abreast.api.text import agree, did_you_mean, duration, first_few
from abreast.cli.options import Source, output_option, source_options
from abreast.cli.output import columns, echo, show, styled
from abreast.inquiry.time_words import pop_now, relative, start_in_short

if TYPE_CHECKING:
    from abreast.cluster.cache import Cache
    from abreast.kube.client import Client

Answer = dict[str, Any]


@click.command("list", short_help="List what runs and what waits, in start order.")
@click.option("--all-namespaces", "-A", is_flag=True, help="The gangs of every namespace.")
@click.option("--queue", metavar="NAME", help="Only the gangs of this queue.")
@output_option
@source_options
def list_gangs(all_namespaces: bool, queue: str | None, output: str | None, source: Source) -> None:
    """List the gangs that run, and then those that wait, in the order in which they are expected to start.

    A start with ~ is a guess from earlier gangs' run times. END is a running gang's time limit.
    """
    answer = _answer(source, all_namespaces, queue)
    now, failed, queues = pop_now(answer), answer.pop("failed"), answer.pop("queues")
    if answer["gangs"] or output in ("json", "yaml"):
        show(answer, output, lambda wide: _as_table(answer, all_namespaces, wide, now))
    else:
        where = f" in the queue {queue}" * bool(queue) + " here" * (not all_namespaces)
        hint = did_you_mean(queue, queues) if queue and queue not in queues else ""
        echo([f"No gang runs or waits{where}" + (hint or ("." if all_namespaces else "; try -A."))], err=True)
    if failed and output not in ("json", "yaml"):
        echo(
            [f"{agree(len(failed), 'gang has', 'gangs have')} failed: {first_few(failed)}. `why NAME` says why."],
            err=True,
        )


def _answer(source: Source, everywhere: bool, queue: str | None) -> Answer:
    from abreast.api.objects import timestamp
    from abreast.inquiry.tenant_view import own_objects
    from abreast.inquiry.times import failed, in_start_order
    from abreast.inquiry.what_if import WhatIf

    def listed(cache: "Cache", namespace: str) -> Answer:
        # A tenant may not read the Queues, so a misspelt name is compared with those that the gangs use.
        used = {group.spec.queue for key, group in cache.groups.records.items() if namespace in ("", key.namespace)}
        gangs = in_start_order(cache, namespace, queue)
        return {"gangs": gangs, "failed": failed(cache, namespace, queue), "queues": used}

    async def live(client: "Client") -> Answer:
        namespace = "" if everywhere else source.namespace or client.credentials.namespace
        return listed(await own_objects(client, namespace, with_pods=False), namespace)

    if source.dump_file is None:
        return source.target.run(live)
    dump, namespace = source.load()
    return listed(WhatIf.of(dump).cache, "" if everywhere else namespace) | {"now": timestamp(dump.taken_at)}


def _as_table(answer: Answer, everywhere: bool, wide: bool, now: datetime) -> Iterator[str]:
    fields = [*["namespace"] * everywhere, "name", "phase", "queue", "user", "size", "priority"]
    rows: list[list[object]] = [[*map(str.upper, fields), "AGE", "START", "END", "MESSAGE" if wide else "REASON"]]
    for gang in answer["gangs"]:
        age = gang["submittedAt"] and duration((now - datetime.fromisoformat(gang["submittedAt"])).total_seconds())
        end = gang["endsBy"] and relative(gang["endsBy"], now)
        reason = None if gang["startedAt"] and gang["reason"] != "MemberNotReady" else gang["reason"]
        cells = [styled(gang[field]) if field == "phase" else gang[field] for field in fields]
        rows.append([*cells, age, start_in_short(gang, now), end, gang["message"] if wide else reason])
    return columns(rows)
