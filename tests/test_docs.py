"""The manual's Python examples run, its links resolve, and it names every flag."""

import importlib.util
import re
import shutil
import warnings
from pathlib import Path

import pytest

from tests.support.interface import every_command

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


def examples(page):
    """Each is padded with empty lines, so that a traceback points into the page."""
    text = text_of(page)
    return [
        "\n" * text.count("\n", 0, block.start(2)) + block[2]
        for block in FENCE.finditer(text)
        if block[1] == "python"
    ]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or target.suffix != ".md" or anchor in anchors(target))


@pytest.mark.filterwarnings("ignore::hevcl.DecodeWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, runtime):
    """The samples are at hand by their bare names, and under streams/ as in a checkout."""
    for folder in (tmp_path, tmp_path / "streams"):
        shutil.copytree(ROOT / "streams", folder, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in examples(page):
        if "import torch" in example and not importlib.util.find_spec("torch"):
            warnings.warn(f"an example of {page.name} needs PyTorch, and was not run", stacklevel=1)
            continue
        exec(compile(example, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", text_of(page)))
    links = re.findall(r'(?:\]\(|\b(?:src|href)=")([^)"\s]+)', prose)
    assert [link for link in links if not re.match(r"\w+:", link) and not resolves(page, link)] == []


def test_every_flag_is_documented():
    documented = set(re.findall(r"--[\w-]+", "".join(map(text_of, PAGES))))
    commands = every_command().values()
    flags = {
        name
        for command in commands
        for option in command.params
        for name in option.secondary_opts or option.opts
    }
    assert {flag for flag in flags if flag.startswith("--")} - documented == set()
