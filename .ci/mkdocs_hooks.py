"""Adapt the manual, which is written to be read in a clone, to a site that holds only docs/ and the changelog."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import get_plugin_logger
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
CHANGELOG, CHANGELOG_PAGE = ROOT / "CHANGELOG.md", "changelog.md"

# Code is matched too, so that what looks like a link inside it is passed over.
CODE_OR_LINK = re.compile(
    r"^ *```.*?^ *```|`[^`]+`|\[(?P<text>(?:`[^`]+`|[^][`])+)\]\((?P<path>[^():#\s]+)(?P<anchor>#[^()\s]*)?\)",
    re.MULTILINE | re.DOTALL,
)

STYLE_FILE = "site.css"
STYLE = """
/* The theme neither wraps the text of table cells, nor leaves them much room. */
.wy-nav-content { max-width: 60em; }
.rst-content table.docutils td, .rst-content table.docutils th { white-space: normal; }
.rst-content :not(pre) > code { white-space: normal; }
.doc-object .doc-contents { margin-left: 1.5em; }
"""


def on_config(config: MkDocsConfig) -> None:
    """Make every page load the style sheet."""
    config.extra_css.append(STYLE_FILE)


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Add the changelog and the style sheet to the site."""
    files.append(File.generated(config, CHANGELOG_PAGE, abs_src_path=str(CHANGELOG)))
    files.append(File.generated(config, STYLE_FILE, content=STYLE))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Point each relative link at the site's copy of its target. Where there is none, show the path in the clone."""
    source = Path(page.file.abs_src_path)
    page_folder = (DOCS / page.file.src_uri).parent

    def rewrite(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        text, target = match["text"], (source.parent / match["path"]).resolve()
        if target == CHANGELOG:
            target = DOCS / CHANGELOG_PAGE
        if target.is_relative_to(DOCS):
            return f"[{text}]({os.path.relpath(target, page_folder)}{match['anchor'] or ''})"
        if not target.exists():
            get_plugin_logger("hooks").warning("%s links to %s, which does not exist", source.name, match["path"])
        path = os.path.relpath(target, ROOT).removesuffix("/README.md")
        return f"`{path}`" if text.strip("`/") == path else f"{text} (`{path}`)"

    return CODE_OR_LINK.sub(rewrite, markdown)
