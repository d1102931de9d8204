"""Answers a command's question. The operator does so from its cache, and the plugin from a dump."""

from datetime import date

from pydantic import ValidationError

from abreast import clock
from abreast.api.model import Model, describe_error
from abreast.api.objects import Raw, timestamp
from abreast.api.question import MAX_ANSWER, TOO_MUCH, Command, QuestionSpec, QuestionStatus, pack
from abreast.api.text import one_line
from abreast.cluster.cache import Cache
from abreast.control.scheduler.gangs import GangCache
from abreast.inquiry.dry_run import dry_run
from abreast.inquiry.manifests import Manifest, objects_in
from abreast.inquiry.node_map import node_map
from abreast.inquiry.overview import gang_details, overview
from abreast.inquiry.queues import describe_queues
from abreast.inquiry.subject import parse_subject
from abreast.inquiry.usage import Grouping, usage_report
from abreast.inquiry.what_if import WhatIf
from abreast.inquiry.why import why
from abreast.kube.errors import SetupError


class Arguments(Model):
    """The arguments of all commands. Each reads only its own."""

    namespace: str = ""
    subject: str = ""
    manifests: list[tuple[Raw, str]] = []  # each with the name of its file
    user: str = ""
    label: str | None = None
    resource: str | None = None
    since: date = date.min
    until: date = date.max
    by: list[Grouping] = []


def answer(world: WhatIf, command: Command, arguments: Arguments) -> Raw:
    namespace = world.reader or arguments.namespace
    match command:
        case "Why":
            return why(world, parse_subject(arguments.subject, namespace))
        case "Plan":
            manifests = [Manifest(each, file) for body, file in arguments.manifests for each in objects_in(body, file)]
            # The user's name is not authenticated, so a tenant may give only one that has gangs in their namespace.
            here = (each.status.user for each in world.cache.groups.records.values() if each.namespace == world.reader)
            return dry_run(world, manifests, namespace, arguments.user * (not world.reader or arguments.user in here))
        case "Queues":
            return {"queues": describe_queues(world.cache, world.reader)}
        case "Top":
            return node_map(world.cache, arguments.label, arguments.resource, namespace)
        case "Overview":
            return overview(world, arguments.label, arguments.resource)
        case "Gang":
            return gang_details(world, parse_subject(arguments.subject, namespace))
        case "Usage":
            if world.reader and arguments.namespace not in ("", world.reader):
                raise SetupError(f"you may see only the usage of the namespace {world.reader}; leave out -n")
            through = world.cache.usage.through
            rows = usage_report(world, arguments.since, arguments.until, arguments.by, arguments.namespace)
            return {"through": through and timestamp(through), "usage": rows}


def answer_in_operator(
    cache: Cache, gang_cache: GangCache, question: QuestionSpec, namespace: str, others: dict[str, list[Raw]]
) -> QuestionStatus:
    """It changes the caches, so it must run in a fork."""
    world = WhatIf(cache, gang_cache, clock.now(), others, "" if namespace == cache.home else namespace)
    cache.usage.advance(world.now)
    try:
        arguments = Arguments.model_validate_json(question.arguments)
    except ValidationError as error:
        return QuestionStatus(error=one_line(f"the operator can't read these arguments: {describe_error(error)}"))
    try:
        packed = pack(answer(world, question.command, arguments))
    except SetupError as error:
        return QuestionStatus(error=one_line(str(error)))
    if len(packed) > MAX_ANSWER:
        return QuestionStatus(error=f"the answer is too large for the API server; {TOO_MUCH}")
    return QuestionStatus(answer=packed)
