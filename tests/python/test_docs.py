"""Runs the fenced examples of the README and of docs/, each page from top to bottom in an empty
folder that has only `examples` and `build`.

    python   runs, and sees the names of the page's earlier blocks
    sh       runs in bash, where any failure counts
    c        is the function `example`, which is compiled, linked and called
    a file   is a block of any language after the words "`NAME`:", and a later one has to use it

A block with no language shows what is printed. NR engines take seconds to compile, so the pages
use the same bounds as other tests, and find their engines in the cache.
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from conftest import BUILD, ROOT, missing

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FRAMEWORKS = ROOT / "docs" / "frameworks.md"  # test_frameworks.py runs it, in its own environment

# Shell blocks that are only parsed, and checked for the files that they name.
NOT_RUN = {
    r"^make\b|^cmake -S \. |^git clone ": "builds or tests the checkout, which is what CI does",
    r"^sudo |^pip install ": "changes the machine; tests/install.sh installs in each way",
    r"\bbench/|\bslot_latency\b": "is a benchmark",
    r"fuzz": "fuzzes until it is stopped",
    r"-m balun\.nr\.learned ": "trains for minutes on a GPU; a large test runs it briefly",
}

MAIN = """
#include <stdio.h>

int main(void) {
  balun_error err;
  return example(&err) != BALUN_OK && puts(err.message) >= 0;
}
"""
FENCE = re.compile(r"(?:`([\w.-]+\.\w+)`:\n\n)?^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)


@dataclass
class Block:
    file: str | None
    language: str
    code: str
    line: int


def blocks_of(page):
    text = page.read_text()
    matches = list(FENCE.finditer(text))
    assert 2 * len(matches) == len(re.findall(r"^ *```", text, re.M)), "a fence is malformed"
    return [Block(*m.groups(), text.count("\n", 0, m.start(3))) for m in matches if m[2]]


def is_exempt(block):
    return block.language == "sh" and any(re.search(p, block.code, re.M) for p in NOT_RUN)


def shell(code, *options):
    subprocess.run(["bash", "-eo", "pipefail", *options, "-c", code], check=True, timeout=600)


def only_check(block):
    shell(block.code, "-n")
    for path in re.findall(r"(?<![\w/])(?:bench|examples|hosts|src|tests)/[\w/.*-]*", block.code):
        assert list(ROOT.glob(path.rstrip("/"))), path


def run_c(block):
    Path("example.c").write_text(block.code + MAIN)
    shell("cc -Wall -Wextra -Werror example.c $(pkg-config --cflags --libs balun) -o example")
    shell("./example")


def run_page(page, run_python):
    for name, folder in ("examples", ROOT / "examples"), ("build", BUILD):
        Path(name).symlink_to(folder)

    blocks = blocks_of(page)
    for number, block in enumerate(blocks):
        print(f"---- {page.name}:{block.line}", flush=True)
        if block.file:
            assert any(block.file in later.code for later in blocks[number + 1 :]), block.file
            Path(block.file).write_text(block.code)
        elif is_exempt(block):
            only_check(block)
        elif block.language == "python":
            run_python("\n" * block.line + block.code)
        elif block.language == "c":
            run_c(block)
        else:
            assert block.language == "sh", "a block in another language has to be a named file"
            shell(block.code, "-x")


def run_in_this_python(page):
    names = {"__name__": "__main__"}
    run_page(page, lambda code: exec(compile(code, page, "exec"), names))


def run_in_gnuradios_python(page, monkeypatch):
    """The Python blocks are one script there, which runs last."""
    script = BUILD / "balun-gnuradio"
    if not script.exists():
        missing("the GNU Radio module is not built")
    monkeypatch.setenv("HOME", os.getcwd())
    monkeypatch.setenv("PYTHONPATH", f"{BUILD}/gnuradio/python", prepend=os.pathsep)

    parts = []
    run_page(page, parts.append)
    Path("page.py").write_text("".join(parts))
    shell(script.read_text().splitlines()[0].removeprefix("#!") + " page.py")


@pytest.mark.parametrize("page", [p for p in PAGES if p != FRAMEWORKS], ids=lambda page: page.name)
def test_examples(page, installed, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BALUN_PYTHON", sys.executable)
    monkeypatch.setenv("PATH", os.environ["PATH"] + ":/usr/local/cuda/bin")

    commands = "".join(block.code for block in blocks_of(page) if not is_exempt(block))
    if "cuda:sm_" in commands:
        request.getfixturevalue("nvrtc")
    if re.search(r"^nvcc ", commands, re.M) and not shutil.which("nvcc"):
        missing("the CUDA toolkit is not installed")
    if re.search(r"^unshare ", commands, re.M) and subprocess.call(["unshare", "-rn", "true"]):
        missing("this user cannot make network namespaces")

    if page.name == "gnuradio.md":
        run_in_gnuradios_python(page, monkeypatch)
    else:
        run_in_this_python(page)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = FENCE.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"
