"""The examples and commands in the README and the manual."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BOARD = "root@board"


def read_page(page):
    return PAGES[page].read_text(encoding="utf-8")


def list_examples(page, *languages):
    """Return the text of the page's code blocks in `languages`."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", read_page(page), re.DOTALL | re.MULTILINE)
    return [text for language, text in blocks if language in languages]


def list_commands(page):
    """Return the arguments of each command in the page's shell examples, except [optional] ones."""
    text = re.sub(r"\\\n| \[--[^]]*\]", "", "".join(list_examples(page, "sh", ""))).replace("&& ", "\n")
    return [shlex.split(line, comments=True) for line in re.findall(r"^powermemo (.*)", text, re.MULTILINE)]
