"""Implements `abreast dump`, which saves the objects that the planner reads to a file."""

import sys
from pathlib import Path

import click

from abreast.cli.options import FILE, Source, Target, config_option, target_options
from abreast.cli.output import echo


@click.command(short_help="Save the state of the cluster, for a bug report.")
@click.argument("file", type=FILE, required=False)
@config_option
@target_options
def dump(file: Path | None, config_file: Path | None, target: Target) -> None:
    """Save the state of the cluster in a file, which commands such as why, plan and ui can read with --from.

    It has no environment values, commands or Secrets. It does have names, users, labels, images and the stored usage.
    Without FILE it goes to standard output. A name that ends in .gz is compressed.
    """
    import gzip

    from abreast.kube.errors import SetupError

    taken, _ = Source(target, None, config_file, None).load()
    if file is None or str(file) == "-":
        sys.stdout.buffer.write(taken.to_bytes())
        return
    try:
        file.write_bytes(gzip.compress(taken.to_bytes()) if file.suffix == ".gz" else taken.to_bytes())
    except OSError as error:
        raise SetupError(f"can't write {file}: {error.strerror}") from error
    echo([f"Saved {sum(map(len, taken.objects.values()))} objects to {file}"], err=True)
