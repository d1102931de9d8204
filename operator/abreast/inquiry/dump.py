"""Takes, saves and reads dumps: snapshots of every object that the planner reads.

If no operator answers a question about a live cluster, it is answered from a dump taken on the spot.
"""

import asyncio
import gzip
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import orjson

from abreast.api.config import Config
from abreast.api.model import describe_error
from abreast.api.objects import Key, Raw, identity
from abreast.app.config_file import parse_config
from abreast.app.sources import IN_OUR_NAMESPACE, new_cache, optional_kinds, sources
from abreast.app.yaml_files import load_documents
from abreast.inquiry.scrub import scrubber
from abreast.kube import resources as kinds
from abreast.kube.client import Client
from abreast.kube.errors import ApiError, SetupError
from abreast.kube.resources import Resource

FORMAT = 1
_KIND = "AbreastDump"
_FOR_NEW_PODS = (kinds.LIMIT_RANGES, kinds.RUNTIME_CLASSES)
_GZIP = b"\x1f\x8b"


@dataclass
class Dump:
    taken_at: datetime
    home: str  # the operator's namespace
    config: Config
    objects: dict[str, list[Raw]]  # by kind

    def to_bytes(self) -> bytes:
        config = self.config.model_dump(mode="json", exclude_defaults=True, exclude={"webhook", "autoscaling"})
        head = {"kind": _KIND, "format": FORMAT, "takenAt": self.taken_at, "operatorNamespace": self.home}
        return orjson.dumps(head | {"config": config, "objects": self.objects}, option=orjson.OPT_APPEND_NEWLINE)


async def installed_config(client: Client, home: str) -> Config | None:
    try:
        raw = await client.get(kinds.CONFIG_MAPS, Key(home, "abreast-config"))
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        return None
    return parse_config((raw.get("data") or {}).get("config.yaml", "").encode(), f"the ConfigMap {home}/abreast-config")


async def take_dump(client: Client, home: str, config: Config | None) -> Dump:
    """Take a dump of the cluster.

    Without `config`, use the installed operator's configuration, or else the defaults.
    """
    config = config or await installed_config(client, home) or Config()
    annotations = [config.adapter_settings.pfnet_prefix, *config.placement.rank_labels]
    cache = new_cache(config, home)
    optional = (*optional_kinds(cache), *cache.kinds.references, *_FOR_NEW_PODS, *IN_OUR_NAMESPACE)

    async def listed(resource: Resource) -> list[Raw] | None:
        scrub = scrubber(cache.kinds.unique_name(resource), annotations, cache.adapters)
        try:
            return [scrub(raw) async for raw in client.items(resource, home * (resource in IN_OUR_NAMESPACE))]
        except ApiError as error:
            if resource in optional and error.code in (403, 404):
                return None
            if error.code == 404:
                raise SetupError(
                    f"the cluster has no {resource.plural}.{resource.group}; is Abreast installed?"
                ) from error
            raise

    resources = [*sources(cache), *cache.kinds.references]
    lists = await asyncio.gather(*map(listed, resources), return_exceptions=True)
    objects = {}
    for resource, found in zip(resources, lists, strict=True):
        if isinstance(found, BaseException):
            raise found
        if found is not None:
            objects[cache.kinds.unique_name(resource)] = found
    return Dump(datetime.now(UTC), home, config, objects)


def read_dump(path: Path) -> Dump:
    what = f"the dump {path}"
    try:
        content = path.read_bytes()
        documents = load_documents(gzip.decompress(content) if content.startswith(_GZIP) else content, what)
    except (OSError, EOFError, zlib.error) as error:
        raise SetupError(f"can't read {what}: {getattr(error, 'strerror', None) or error}") from error
    if len(documents) != 1 or not isinstance(raw := documents[0], dict) or raw.get("kind") != _KIND:
        raise SetupError(f"{path} is not a file that `kubectl abreast dump` wrote")
    if raw.get("format") != FORMAT:
        raise SetupError(f"{what} has the format {raw.get('format')!r}, and this version of Abreast reads {FORMAT}")
    try:
        taken_at = datetime.fromisoformat(str(raw["takenAt"])).astimezone(UTC)
        objects = {kind: list(found) for kind, found in raw["objects"].items()}
        for each in (each for found in objects.values() for each in found):
            identity(each)
        return Dump(taken_at, raw["operatorNamespace"], Config.model_validate(raw["config"]), objects)
    except KeyError as error:
        raise SetupError(f"{what} is damaged: the field {error} is missing") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise SetupError(f"{what} is damaged: {describe_error(error)}") from error
