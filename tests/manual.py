"""The manual's pages, and a reader who follows their examples."""

import shlex
import subprocess
import sys
from pathlib import Path

from markdown_it import MarkdownIt

from tests.support import command

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md")])
# These install packages, need several machines, or take an hour.
_NOT_RUN = ("pip install", "dask ", "--scheduler tcp://node1", "-m benchmarks")


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def blocks(page):
    """The language and the text of each. Indented ones have no language, and hold commands."""
    return [(each.info, each.content) for each in tokens(page) if each.tag == "code"]


def follow(page, smaller=()):
    """Runs the examples in the working folder, with each (size, smaller size) replaced.

    A TOML block is the file that its first line names. Python blocks share their variables.
    """
    variables = {}
    for language, text in blocks(page):
        for pair in smaller:
            text = text.replace(*pair)
        if language == "python":
            exec(compile(text, page.name, "exec"), variables)
        elif language == "toml":
            name = text.splitlines()[0].removeprefix("# ")
            Path(name).write_text(text, "utf-8")
            _run(f"qnm-design check {name}")
        elif not language:
            for line in text.splitlines():
                if not any(each in line for each in _NOT_RUN):
                    _run(line)
    return variables


def _run(line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "qnm-design":
        outcome = command(*arguments)
        assert outcome.exit_code == (3 if "# exits with 3" in line else 0), (line, outcome.output)
    elif program == "make":
        subprocess.run(["make", "--dry-run", "--directory", ROOT, *arguments], check=True)
    else:
        assert program == "python", line
        subprocess.run([sys.executable, *arguments], check=True)
