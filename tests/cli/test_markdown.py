"""Markdown that is drawn as it arrives."""

import io
import random

import pytest
from rich.console import Console

from segue.cli.markdown import Blocks, draw

PIECES = [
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


def shown(*sources):
    console = Console(file=io.StringIO(), width=40)
    return [line.plain for source in sources for line in draw(console, source) if line.plain]


@pytest.mark.parametrize("seed", range(20))
def test_however_it_is_split_it_looks_like_the_whole(seed):
    dice, blocks, finished, at = random.Random(seed), Blocks(), [], 0
    source = "\n\n".join(dice.choices(PIECES, k=8))
    while at < len(source):
        finished += blocks.feed(source[at : (at := at + dice.randint(1, 20))])
    assert finished and shown(*finished, blocks.rest()) == shown(source)


@pytest.mark.parametrize("piece", ["x = '*y*'\n", "x = '*y*' "])
def test_only_a_screenful_of_a_long_block_is_drawn_again(piece):
    blocks = Blocks()
    for text in ["```python\n", *[piece] * 5000]:
        assert not blocks.feed(text)
    assert len(blocks.tail(24, 80)) < 2000 and "'*y*'" in shown(blocks.tail(24, 80))[-1]
    assert blocks.rest().count("*y*") == 5000


def test_nothing_is_swallowed():
    text = "".join(shown(f"<div>kept</div>\n\n[1]: http://a.example\n\n| a | b |\n|-|-|\n| {'z' * 60} | 2 |"))
    assert "<div>kept</div>" in text and "http://a.example" in text and text.count("z") == 60
