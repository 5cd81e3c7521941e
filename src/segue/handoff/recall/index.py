"""The search index over the passages of one history, with BM25's measures of how well a passage matches.

A history may hold millions of words. The garbage collector stops all threads while it walks through lists and sets, so
the index keeps what it has for each passage or term in strings and bytes, which the collector skips. To free
millions of objects stops all threads too, so only a bounded number of terms get objects of their own.
"""

import math
import struct
from array import array
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from segue.core import tokens
from segue.core.messages import Message
from segue.handoff.quoting import render_for_quoting
from segue.handoff.recall.passages import split_into_passages
from segue.handoff.recall.terms import TermExtractor

_BM25_K1 = 1.2
"""How much a term counts for more when a passage repeats it."""
_BM25_B = 0.5
"""How much a term counts for less in a long passage."""
_BM25_SMOOTHING = 0.5
_LABEL_TOKENS = 3
"""What the role in front of a quoted passage takes."""
_MAX_WEIGHTED_PASSAGES = 2000
_MAX_OWN_POSTINGS = 100_000
_SHARED_POSTINGS = 65_536
"""So many terms get a list of passages each. All later terms are spread over the shared lists."""
_PASSAGE_NUMBER = struct.Struct("I")
"""How the number of a passage is packed into bytes."""


class Passage(Struct, frozen=True, gc=False):
    """A part of one message, word for word."""

    position: int
    """The position of its message in the history."""
    text: str
    tokens: int
    """Its estimated size when it is quoted."""
    terms: str
    """Its search terms, with a space before and after each."""


class PassageIndex:
    """The passages of a history's first messages, by number and by search term. It only ever grows."""

    def __init__(self) -> None:
        self.passages: list[Passage] = []
        self.message_count = 0
        """How many messages are indexed."""
        self.term_extractor = TermExtractor()
        self._postings: dict[str, bytearray] = {}
        """For each term, the packed numbers of the passages that hold it, in rising order."""
        self._shared_postings: dict[int, bytearray] = {}
        """The same for the terms that found `_postings` full, by a hash that several terms have in common."""
        self._total_length = 0
        """The terms of all passages together."""
        self._mean_lengths = array("d")
        """For each passage, the mean number of terms in a passage at the time when it was indexed."""
        self._term_weights: dict[int, dict[str, float]] = {}
        """For the passages that were scored lately, how much each of their terms counts."""

    @property
    def has_shared_postings(self) -> bool:
        """Whether there are so many different terms that the first search for one of them may take long."""
        return bool(self._shared_postings)

    def extend(self, history: Sequence[Message], stop: int) -> None:
        """Index the messages before `stop` that are not indexed yet."""
        try:
            for position in range(self.message_count, stop):
                for text in split_into_passages(render_for_quoting(history[position])):
                    self._add_passage(position, text)
                self.message_count = position + 1
        finally:
            mean_length = self._total_length / len(self.passages) if self._total_length else 1.0
            new_passages = len(self.passages) - len(self._mean_lengths)
            self._mean_lengths += array("d", [mean_length]) * new_passages

    def _add_passage(self, position: int, text: str) -> None:
        terms = self.term_extractor.extract(text)
        packed_number = _PASSAGE_NUMBER.pack(len(self.passages))
        postings = self._postings
        for term in set(terms):
            numbers = postings.get(term)
            if numbers is None:
                numbers = self._place_new_term(term)
            numbers += packed_number
        self._total_length += len(terms)
        size = tokens.estimate_text(text) + _LABEL_TOKENS
        self.passages.append(Passage(position, text, size, f" {' '.join(terms)} "))

    def _place_new_term(self, term: str) -> bytearray:
        """Give a term a list of its own while there is room for one, and otherwise get the list that it shares."""
        if len(self._postings) < _MAX_OWN_POSTINGS:
            return self._postings.setdefault(term, bytearray())
        key = hash(term) % _SHARED_POSTINGS
        if key not in self._shared_postings:
            self._shared_postings[key] = bytearray()
        return self._shared_postings[key]

    def _find_postings(self, term: str) -> bytearray:
        """Get the packed numbers of the passages that hold a term. One that shared a list now gets its own."""
        if term in self._postings:
            return self._postings[term]
        shared = self._shared_postings.get(hash(term) % _SHARED_POSTINGS)
        if shared is None:
            return bytearray()
        candidates = dict.fromkeys(array(_PASSAGE_NUMBER.format, shared))
        whole_term = f" {term} "
        numbers = [number for number in candidates if whole_term in self.passages[number].terms]
        packed = bytearray(array(_PASSAGE_NUMBER.format, numbers))
        if packed:
            self._postings[term] = packed
        return packed

    def count_matches(self, term: str) -> int:
        """Count the passages that hold a term."""
        return len(self._find_postings(term)) // _PASSAGE_NUMBER.size

    def list_matches(self, term: str, limit: int) -> Sequence[int]:
        """List the numbers of the passages that hold a term. Of more than `limit`, take the oldest and the newest."""
        packed = self._find_postings(term)
        if self.count_matches(term) > limit:
            oldest = limit // 2
            newest = limit - oldest
            packed = packed[: oldest * _PASSAGE_NUMBER.size] + packed[-newest * _PASSAGE_NUMBER.size :]
        return array(_PASSAGE_NUMBER.format, packed)

    def measure_rarity(self, term: str) -> float:
        """Compute a term's inverse document frequency: the fewer passages hold it, the more it tells."""
        with_term = self.count_matches(term)
        without_term = len(self.passages) - with_term
        return math.log(1 + (without_term + _BM25_SMOOTHING) / (with_term + _BM25_SMOOTHING))

    def score(self, number: int, query_weights: Mapping[str, float]) -> float:
        """Compute how well a passage matches the weighted terms of a query."""
        term_weights = self._term_weights.get(number) or self._weigh_terms(number)
        fewer_terms = query_weights if len(query_weights) < len(term_weights) else term_weights
        score = 0.0
        for term in fewer_terms:
            if term in term_weights and term in query_weights:
                score += query_weights[term] * term_weights[term]
        return score

    def _weigh_terms(self, number: int) -> dict[str, float]:
        """Work out how much each term of a passage counts, by its repeats and the passage's length, and keep that."""
        terms = self.passages[number].terms.split()
        damping = _BM25_K1 * (1 - _BM25_B + _BM25_B * len(terms) / self._mean_lengths[number])
        weights = dict.fromkeys(terms, 1 / (1 + damping))
        if len(weights) < len(terms):
            weights = {term: count / (count + damping) for term, count in Counter(terms).items()}
        if len(self._term_weights) >= _MAX_WEIGHTED_PASSAGES:
            self._term_weights.clear()
        self._term_weights[number] = weights
        return weights
