"""MkDocs hooks. The manual links to files outside docs/, so the site gets a copy of each."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
_OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    as_in_docs = re.sub(r"\]\((?!http|#)", "](../", (ROOT / "CONTRIBUTING.md").read_text()).replace("](../docs/", "](")
    files.append(File.generated(config, "contributing.md", content=as_in_docs))
    linked = {name for page in files.documentation_pages() for name in _OUTSIDE.findall(page.content_string)}
    for name in linked - {"CONTRIBUTING.md"}:
        path = ROOT / name
        text = "\n".join(sorted(each.name for each in path.glob("*.*"))) if path.is_dir() else path.read_text()
        files.append(File.generated(config, _in_site(name), content=text))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    return _OUTSIDE.sub(lambda link: f"]({_in_site(link[1])})", markdown)


def _in_site(name: str) -> str:
    """As .txt, a browser shows the file instead of saving it."""
    return "contributing.md" if name == "CONTRIBUTING.md" else f"source/{name.removeprefix('.')}.txt"
