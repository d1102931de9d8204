"""Reads a job trace in any of its formats, which are told apart by their content."""

import codecs
import csv
from collections.abc import Callable
from pathlib import Path

from abreast.kube.errors import SetupError
from abreast.replay.csv_trace import csv_jobs
from abreast.replay.job import LeftOut, TraceJob
from abreast.replay.sacct import is_sacct, sacct_jobs
from abreast.replay.swf import is_swf, swf_jobs


def read_trace(path: Path, warn: Callable[[str], None] = lambda _: None) -> list[TraceJob]:
    """Returns the trace's jobs in order of submission. `warn` is told how many were left out, for each reason."""
    try:
        text = _decode(path.read_bytes())
    except OSError as error:
        raise SetupError(f"can't read the trace {path}: {error.strerror}") from error
    try:
        rows = list(sacct_jobs(text) if is_sacct(text) else swf_jobs(text) if is_swf(text) else csv_jobs(text))
    except (ValueError, csv.Error) as error:
        raise SetupError(f"{path}: {error}") from error
    left_out: dict[str, list[int]] = {}
    for each in (each for each in rows if isinstance(each, LeftOut)):
        left_out.setdefault(each.reason, []).append(each.line)
    for reason, lines in left_out.items():
        warn(f"Jobs that {reason} are left out: {len(lines)}, the first at line {lines[0]}")
    if not (jobs := [each for each in rows if isinstance(each, TraceJob)]):
        raise SetupError(f"{path}: {'none of its jobs can be replayed' if rows else 'it has a header and no jobs'}")
    return sorted(jobs, key=lambda job: job.submitted)


def _decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")
