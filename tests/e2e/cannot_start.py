"""An operator in which kopf fails at once, for the part that $BROKEN names."""

import os

import kopf

from abreast.__main__ import main

real_run = kopf.run


def run(*, settings, **options):
    if os.environ["BROKEN"] == ("webhook" if settings.admission.server else "watches"):
        raise OSError("broken on purpose")
    real_run(settings=settings, **options)


kopf.run = run
main()
