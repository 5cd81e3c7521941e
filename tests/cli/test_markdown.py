"""Markdown that is drawn as it arrives."""

import io
import random

import pytest
from rich.console import Console

from segue.cli.terminal.markdown import render_markdown
from segue.cli.terminal.markdown_blocks import BlockSplitter

SAMPLES = [
    "# Title",
    "A line\nand **another**, 北京.",
    "```python\ndef f():\n\n# no heading\n    return 1\n```",
    "````\n```\n\n*inner*\n```\n````",
    "1. one\n\n1. two\n   ```sh\n   ls\n\n   pwd\n   ```\n\n   more",
    "- a\n  - b",
    "> quoted",
    "| a | b |\n|---|---|\n| 1 | 2 |",
    "```inline``` code",
]


def render_lines(*sources):
    console = Console(file=io.StringIO(), width=40)
    return [line.plain for source in sources for line in render_markdown(console, source) if line.plain]


@pytest.mark.parametrize("seed", range(20))
def test_however_it_is_split_it_looks_like_the_whole(seed):
    rng = random.Random(seed)
    splitter = BlockSplitter()
    finished = []
    start = 0
    source = "\n\n".join(rng.choices(SAMPLES, k=8))
    while start < len(source):
        end = start + rng.randint(1, 20)
        finished += splitter.add_text(source[start:end])
        start = end
    assert finished and render_lines(*finished, splitter.get_open_block()) == render_lines(source)


@pytest.mark.parametrize("chunk", ["x = '*y*'\n", "x = '*y*' "])
def test_only_a_screenful_of_a_long_block_is_drawn_again(chunk):
    splitter = BlockSplitter()
    for text in ["```python\n", *[chunk] * 5000]:
        assert not splitter.add_text(text)
    assert (
        len(splitter.get_visible_end(24, 80)) < 2000 and "'*y*'" in render_lines(splitter.get_visible_end(24, 80))[-1]
    )
    assert splitter.get_open_block().count("*y*") == 5000


def test_nothing_is_swallowed():
    text = "".join(render_lines(f"<div>kept</div>\n\n[1]: http://a.example\n\n| a | b |\n|-|-|\n| {'z' * 60} | 2 |"))
    assert "<div>kept</div>" in text and "http://a.example" in text and text.count("z") == 60
