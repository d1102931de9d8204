"""Answers the webhook's reviews of workloads.

They bypass kopf, which serves only the kinds that existed when it started.
"""

import base64
import copy
import json
import logging

from abreast.adapters.enabled import Adapters
from abreast.adapters.workload_admission import admit_workload, record_submitter, review_workload
from abreast.api.objects import Raw
from abreast.api.text import one_line
from abreast.gang.admission import PodRefusedError

logger = logging.getLogger(__name__)

# By path: whether the workload is new, and whether its namespace sends every pod to a queue.
PATHS = {"workload": (True, False), "queue-workload": (True, True), "warn": (False, False), "resume": (False, True)}
PATHS["user"] = (False, False)  # this one only records the user


def answer(adapters: Adapters, path: str, review: Raw) -> Raw:
    request, (hands_over, queued) = review["request"], PATHS[path]
    response: Raw = {"uid": request["uid"], "allowed": True}
    raw, warnings = copy.deepcopy(request["object"]), list[str]()
    try:
        if hands_over:
            admit_workload(adapters, raw, queued=queued)
        elif path != "user":
            manager = (request.get("options") or {}).get("fieldManager", "")
            warnings = review_workload(adapters, raw, request.get("oldObject"), manager, queued=queued)
        warnings += record_submitter(adapters, raw, request.get("oldObject"), request["userInfo"])
        response["warnings"] = list(map(one_line, warnings))
    except PodRefusedError as error:
        response |= {"allowed": False, "status": {"code": 400, "message": one_line(str(error))}}
    except (ValueError, KeyError, TypeError, AttributeError) as error:  # the schema is checked only after this
        logger.debug("A %s can't be read: %r", raw.get("kind"), error)
        message = one_line(f"Abreast can't read this {raw.get('kind')}: {error}")
        response |= {"allowed": False, "status": {"code": 400, "message": message}} if hands_over else {}
    else:
        parts = {"/spec": (raw.get("spec"), request["object"].get("spec"))} | {
            f"/metadata/{name}": (raw["metadata"].get(name), request["object"]["metadata"].get(name))
            for name in ("labels", "annotations")
        }
        if patch := [{"op": "add", "path": at, "value": new} for at, (new, old) in parts.items() if new != old]:
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
    return {"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response}
