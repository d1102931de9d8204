"""Draws docs/why.svg from what the commands print in a sandbox."""

import os
import subprocess
import sys
from html import escape

from rich.console import Console
from rich.text import Text

from abreast.sandbox.binaries import find_binaries
from abreast.sandbox.manifests import gpu_nodes, shipped
from abreast.sandbox.sandbox import Sandbox
from tools.generate import ROOT

_COLOURS = {2: "#56d364", 3: "#e3b341"}
_IN_COLOUR = "from abreast.cli import main; main(color=True)"


def printed() -> str:
    with Sandbox(find_binaries()) as sandbox:
        kubectl = sandbox.kubectl
        kubectl.apply(gpu_nodes(4, 8))
        kubectl("taint", "node", "node-4", "maintenance:NoSchedule")
        for name, condition in (("alpha", "Scheduled"), ("beta", "MembersPresent")):
            kubectl("apply", "-f", shipped("examples") / f"{name}.yaml")
            kubectl("wait", f"--for=condition={condition}", f"gang/{name}")
        command = [sys.executable, "-c", _IN_COLOUR, "why", "beta", f"--kubeconfig={kubectl.kubeconfig}"]
        why = subprocess.run(command, env=os.environ | {"NO_COLOR": ""}, capture_output=True, text=True, check=True)
        return f"$ kubectl abreast why beta\n{why.stdout}"


def as_svg(text: str, width: int = 104) -> str:
    console, rows = Console(width=width), []
    for number, line in enumerate(Text.from_ansi(text).wrap(console, width)):
        spans = ""
        for words, style, _ in line.render(console):
            colour = _COLOURS.get(style.color.number or 0) if style and style.color else None
            looks = (f' fill="{colour}"' if colour else "") + (' font-weight="bold"' if style and style.bold else "")
            spans += f"<tspan{looks}>{escape(words)}</tspan>"
        rows.append(f'<text x="16" y="{28 + number * 18}" xml:space="preserve">{spans}</text>')
    size = f'width="{width * 8 + 32}" height="{len(rows) * 18 + 24}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" font-size="13" fill="#e6edf3">'
    return "\n".join([head, f'<rect {size} rx="8" fill="#0d1117"/>', *rows, "</svg>\n"])


if __name__ == "__main__":
    (ROOT / "docs" / "why.svg").write_text(as_svg(printed()))
