"""The terms by which text is searched, in English, in Chinese and in code."""

import functools
import itertools
import operator
import re
from collections.abc import Callable

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""The ranges of Japanese, Chinese and Korean characters."""
_WORD = rf"(?P<cjk>[{_CJK}]+)|[^\W{_CJK}]+(?:[-./:][^\W{_CJK}]+)*"
"""A run of CJK characters, or else a word. A path, a date or a dotted name is one word.

It takes milliseconds to compile, so that is left until its first use.
"""
_SUBWORD = re.compile(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])|\d+")
"""One of the words in a path or an identifier: `parseHTTP_2` has `parse`, `HTTP` and `2`."""
_MAX_WORD_LENGTH = 200
_MAX_CACHED_WORD_LENGTH = 40
_MAX_CACHED_WORDS = 20_000

_STOP_WORDS = frozenset(
    """a about after again all also am an and any are as at be because been before being both but by can could d did do
    does doing don during each for from had has have having he her here hers him his how i if in into is it its just
    kind kinds ll m me more most my no not now of off on once only or other our out over own re s same she should so
    some such t than that the their them then there these they this those through to too type types under until up us
    ve very was we were what when where which while who whom whose why will with would you your
    什么 怎么 我们 你们 他们 这个 那个 一下 一个 可以 是什 多少 哪个 请问
    的 了 是 我 你 他 她 吗 呢 吧 啊 在 有 和 这 那 个 么 什 就 也""".split()
)
"""Words that are too common to search by."""
_BASE_FORMS = dict(
    pair.split(">")
    for pair in """ate>eat began>begin bought>buy broke>break brought>bring built>build came>come caught>catch
    children>child chose>choose chosen>choose drew>draw drove>drive fell>fall felt>feel flew>fly found>find gave>give
    given>give gone>go got>get grew>grow heard>hear held>hold kept>keep knew>know lost>lose made>make men>man met>meet
    paid>pay people>person ran>run rode>ride said>say sang>sing saw>see seen>see sent>send sold>sell spent>spend
    spoke>speak taken>take taught>teach thought>think told>tell took>take went>go women>woman won>win wore>wear
    written>write wrote>write favourite>favorite colour>color""".split()
)
"""The irregular forms and British spellings that the stemmer does not know."""


class TermExtractor:
    """Turns texts into search terms. Most words come again and again, so it keeps the terms of recent ones."""

    def __init__(self) -> None:
        self._terms_by_word = _WordCache()

    def extract(self, text: str) -> list[str]:
        """List the terms of a text in their order, with repeats. No term holds white space."""
        terms_of_each_word = map(self._terms_by_word.__getitem__, text.split())
        return list(itertools.chain.from_iterable(terms_of_each_word))


def search_terms(text: str) -> list[str]:
    """List the terms of a single text. For many texts, one `TermExtractor` is faster."""
    return TermExtractor().extract(text)


class _WordCache(dict[str, tuple[str, ...]]):
    """The terms of each run of characters between spaces. They are worked out when they are first looked up."""

    def __missing__(self, characters: str) -> tuple[str, ...]:
        terms: list[str] = []
        for match in re.finditer(_WORD, characters):
            word = match[0]
            if match["cjk"]:
                terms += _list_cjk_terms(word)
            elif word == characters:
                terms += _list_word_terms(word[:_MAX_WORD_LENGTH])
            else:  # The word has punctuation around it, and may be known without that.
                terms += self[word]
        result = tuple(terms)
        if len(characters) <= _MAX_CACHED_WORD_LENGTH:
            if len(self) >= _MAX_CACHED_WORDS:
                self.clear()
            self[characters] = result
        return result


def _list_cjk_terms(characters: str) -> list[str]:
    """List each character and each pair of neighbours, because CJK text has no spaces between its words."""
    pairs = map(operator.add, characters, characters[1:])
    return [term for term in (*characters, *pairs) if term not in _STOP_WORDS]


def _list_word_terms(word: str) -> list[str]:
    """List the stem of a word. A path or an identifier counts as a whole, and by the stem of each of its words."""
    stem = _load_stemmer()
    subwords = [subword.lower() for subword in _SUBWORD.findall(word)]
    stems = [stem(_BASE_FORMS.get(subword, subword)) for subword in subwords if subword not in _STOP_WORDS]
    if len(subwords) > 1:
        return [word.lower(), *stems]
    return stems


@functools.cache
def _load_stemmer() -> Callable[[str], str]:
    import Stemmer

    stem: Callable[[str], str] = Stemmer.Stemmer("english", maxCacheSize=0).stemWord
    return stem
