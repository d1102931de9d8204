"""Lints the GitHub workflows."""

import subprocess
import sys
from pathlib import Path

from abreast.sandbox.binaries import fetch

program = fetch("actionlint-1.7.12", ["actionlint=1.7.12"]) / "actionlint"
sys.exit(subprocess.call([program, *(Path(__file__).parents[1] / ".github" / "workflows").iterdir()]))
