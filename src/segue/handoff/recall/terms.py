"""The terms by which text is searched, in English, in Chinese and in code."""

import functools
import re
from typing import Any

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"([{_CJK}]+)|[^\W{_CJK}]+(?:[-./:][^\W{_CJK}]+)*")
_SUBWORD = re.compile(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])|\d+")
_STOP = frozenset(
    """a about after again all also am an and any are as at be because been before being both but by can could d did do
    does doing don during each for from had has have having he her here hers him his how i if in into is it its just
    kind kinds ll m me more most my no not now of off on once only or other our out over own re s same she should so
    some such t than that the their them then there these they this those through to too type types under until up us
    ve very was we were what when where which while who whom whose why will with would you your
    什么 怎么 我们 你们 他们 这个 那个 一下 一个 可以 是什 多少 哪个 请问
    的 了 是 我 你 他 她 吗 呢 吧 啊 在 有 和 这 那 个 么 什 就 也""".split()
)
_IRREGULAR = dict(
    pair.split(">")
    for pair in """ate>eat began>begin bought>buy broke>break brought>bring built>build came>come caught>catch
    children>child chose>choose chosen>choose drew>draw drove>drive fell>fall felt>feel flew>fly found>find gave>give
    given>give gone>go got>get grew>grow heard>hear held>hold kept>keep knew>know lost>lose made>make men>man met>meet
    paid>pay people>person ran>run rode>ride said>say sang>sing saw>see seen>see sent>send sold>sell spent>spend
    spoke>speak taken>take taught>teach thought>think told>tell took>take went>go women>woman won>win wore>wear
    written>write wrote>write favourite>favorite colour>color""".split()
)


@functools.cache
def _stemmer() -> Any:
    import Stemmer

    return Stemmer.Stemmer("english", 0)


@functools.lru_cache(maxsize=50_000)
def _word_terms(word: str) -> tuple[str, ...]:
    """A word's stem. A path or identifier counts whole, and by each of its words."""
    parts = [part.lower() for part in _SUBWORD.findall(word)]
    stems = [_stemmer().stemWord(_IRREGULAR.get(part, part)) for part in parts if part not in _STOP]
    return (word.lower(), *stems) if len(parts) > 1 else tuple(stems)


def search_terms(text: str) -> list[str]:
    """What a text is searched by. CJK text has no spaces, so it counts by characters and by pairs of them."""
    found: list[str] = []
    for match in _WORD.finditer(text):
        if run := match[1]:
            found += [gram for gram in (*run, *map(str.__add__, run, run[1:])) if gram not in _STOP]
        else:
            found += _word_terms(match[0][:200])
    return found
