"""Stands in for the claim controller in a `World`, and reads the allocations of a plan as manifests."""

from abreast.api.objects import Key
from abreast.gang import claim_patches
from tests.unit.world import World


def add(world: World, *bodies):
    """Also makes each pod's claims from its templates, and calls them POD-ENTRY."""
    for body in bodies:
        entries = [each for each in body.get("spec", {}).get("resourceClaims", ()) if "resourceClaimName" not in each]
        made = [{"name": e["name"], "resourceClaimName": f"{body['metadata']['name']}-{e['name']}"} for e in entries]
        for entry, status in zip(entries, made, strict=True):
            spec = world.objects["ResourceClaimTemplate", entry["resourceClaimTemplateName"]]["spec"]["spec"]
            world.add({"kind": "ResourceClaim", "metadata": {"name": status["resourceClaimName"]}, "spec": spec})
        world.add(body | ({"status": {"resourceClaimStatuses": made}} if made else {}))


def claims_of(world: World, pod):
    return [world.objects["ResourceClaim", each.claim] for each in pod.resource_claims]


def planned_claims(world: World, placement):
    """Each claim of each placed member, with its allocation, and the member's node."""
    cache, found = world.cache, []
    for uid, node in placement.assigned.items():
        for claim in claims_of(world, cache.pods.by_uid[uid]):
            key, classes = Key("test", claim["metadata"]["name"]), cache.occupancy.devices.catalog.classes
            status = claim_patches.allocate(cache.resource_claims.records[key], placement.devices[key], classes)
            found.append((claim | {"status": status}, node))
    return found
