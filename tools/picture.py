"""Draws docs/ui.png: the map of the sample lab, once it has both held and lent GPUs."""

import sys
import time

from abreast.sandbox.binaries import find_binaries
from abreast.sandbox.lab import Lab
from abreast.sandbox.sandbox import Sandbox
from tests.e2e.ui import serving_ui
from tools.browser import started_browser
from tools.generate import ROOT

_PATIENCE = 900


def main() -> None:
    with Sandbox(find_binaries()) as sandbox, started_browser() as browser:
        lab = Lab(sandbox.kubectl)
        lab.set_up()
        with serving_ui("--kubeconfig", sandbox.kubectl.kubeconfig) as address:
            page, until = browser.new_page(viewport={"width": 1400, "height": 510}), time.monotonic() + _PATIENCE
            page.goto(address)
            while not (page.locator(".node .held").count() and page.locator(".node .lent").count()):
                if time.monotonic() > until:
                    sys.exit("The lab never had held and lent GPUs at once.")
                lab.step()
                page.wait_for_timeout(500)
            page.screenshot(path=ROOT / "docs" / "ui.png")


if __name__ == "__main__":
    main()
