"""Finds the browser in which `abreast ui` is tested. As a program, it installs Debian's Chromium if there is none."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator

from playwright.sync_api import Browser, sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_ADVICE = "The tests need Chromium or Chrome. Install one, or name its program in ABREAST_TEST_BROWSER."


def program() -> str | None:
    return next(filter(None, map(shutil.which, (os.environ.get("ABREAST_TEST_BROWSER", ""), *_NAMES))), None)


@contextlib.contextmanager
def started_browser() -> Iterator[Browser]:
    if not program():
        raise FileNotFoundError(_ADVICE)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program()) as browser:
        yield browser


if __name__ == "__main__" and not program():
    if os.geteuid() or not shutil.which("apt-get"):
        sys.exit(_ADVICE)
    for words in (["update"], ["install", "--no-install-recommends", "chromium", "fonts-dejavu-core"]):
        quietly = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(["apt-get", "-qq", *words], env=quietly, stdout=subprocess.DEVNULL, check=True)
