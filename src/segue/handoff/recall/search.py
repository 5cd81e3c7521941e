"""Ranking passages for a question: by their words, by their meaning where that is known, and by their neighbours."""

import itertools
from collections.abc import Callable, Mapping, Sequence

from segue.core.messages import Message
from segue.handoff.quoting import render_for_quoting
from segue.handoff.recall.index import PassageIndex
from segue.handoff.recall.terms import TermExtractor

_QUESTION_END_LENGTH = 2000
"""Of a long question, only this many characters at each end are searched by."""
_SINGLE_CHARACTER_WEIGHT = 0.3
"""One CJK character says less than a word does."""
_MIN_QUESTION_TERMS = 2
"""A question with fewer terms, such as "and why?", also takes terms from the messages before it."""
_CONTEXT_MESSAGES = 2
_CONTEXT_LENGTH = 500
_CONTEXT_WEIGHT = 0.15
"""How many of those messages are used, how many characters of each, and how much their terms count."""

_MATCHES_PER_RESULT = 8
"""How many matches a search looks at for each passage that is wanted."""
_MEANING_WEIGHT = 1.0
"""How much the best match by meaning counts, beside the best match by words."""
_RESULTS_PER_LENDER = 4
"""For this many passages that are wanted, one of the best matches lends to its neighbours."""
_NEIGHBOUR_SHARES = (
    (1, 0.55),
    (-1, 0.4),
    (2, 0.3),
    (-2, 0.25),
    (3, 0.15),
    (-3, 0.12),
    (4, 0.06),
    (-4, 0.06),
    (5, 0.06),
    (-5, 0.06),
)
"""The share of its score that a passage lends to the one so many places after it."""
_LEADING_MATCHES = 5
"""This many of the best matches come first, whatever other passages were lent."""


def build_query(history: Sequence[Message], question: int, extractor: TermExtractor) -> dict[str, float]:
    """Give a weight to each search term of the message at the position `question`."""
    text = render_for_quoting(history[question])
    if len(text) >= 2 * _QUESTION_END_LENGTH:
        text = f"{text[:_QUESTION_END_LENGTH]} {text[-_QUESTION_END_LENGTH:]}"
    query = {}
    for term in extractor.extract(text):
        is_single_character = len(term) == 1 and not term.isascii()
        query[term] = _SINGLE_CHARACTER_WEIGHT if is_single_character else 1.0
    if len(query) >= _MIN_QUESTION_TERMS:
        return query
    messages_before = history[max(question - _CONTEXT_MESSAGES, 0) : question]
    context = " ".join(render_for_quoting(message)[:_CONTEXT_LENGTH] for message in messages_before)
    return dict.fromkeys(extractor.extract(context), _CONTEXT_WEIGHT) | query


def search_passages(
    index: PassageIndex,
    query: Mapping[str, float],
    semantic_scores: Mapping[int, float],
    is_hidden: Callable[[int], bool],
    wanted: int,
) -> list[int]:
    """List the numbers of the passages that bear most on a query, the best first.

    Args:
        index: The passages to search.
        query: The weight of each search term.
        semantic_scores: Scores for passages from a search by meaning, where 1 is the best.
        is_hidden: Tells whether the message at a position is out of view. Only passages of such messages are listed.
        wanted: About how many passages to list.
    """
    passages = index.passages

    def can_recall(number: int) -> bool:
        return 0 <= number < len(passages) and is_hidden(passages[number].position)

    weights = {term: weight * index.measure_rarity(term) for term, weight in query.items() if index.count_matches(term)}
    candidates = filter(can_recall, _rank_roughly(index, weights, wanted))
    scores = {number: index.score(number, weights) for number in itertools.islice(candidates, wanted)}

    best_by_words = max(scores.values(), default=1.0)
    for number, semantic_score in semantic_scores.items():
        if can_recall(number):
            scores[number] = index.score(number, weights) + semantic_score * best_by_words * _MEANING_WEIGHT

    best_matches = _rank(scores)
    with_neighbours = _lend_to_neighbours(scores, best_matches[: wanted // _RESULTS_PER_LENDER])
    results = best_matches[:_LEADING_MATCHES] + _rank(with_neighbours)[:wanted]
    return list(filter(can_recall, dict.fromkeys(results)))


def _rank_roughly(index: PassageIndex, weights: dict[str, float], wanted: int) -> list[int]:
    """Rank passages by the terms that they hold, the rarest terms first. The work does not grow with the history."""
    scores: dict[int, float] = {}
    matches_left = wanted * _MATCHES_PER_RESULT
    for term in sorted(weights, key=weights.__getitem__, reverse=True):
        # A term that is too common to follow everywhere gets half of what is left.
        is_too_common = index.count_matches(term) > matches_left
        matches = index.list_matches(term, max(matches_left // 2, 1) if is_too_common else matches_left)
        weight = weights[term]
        for number in matches:
            scores[number] = scores.get(number, 0.0) + weight
        matches_left -= len(matches)
        if matches_left < wanted:
            break
    return _rank(scores)


def _lend_to_neighbours(scores: dict[int, float], lenders: list[int]) -> dict[int, float]:
    """Add to the scores of the passages around the best matches, as an answer seldom repeats its question's words."""
    new_scores = scores.copy()
    for number in lenders:
        # A weak match lends even less than its score, so that many weak matches cannot outweigh one strong match.
        share_of_best = scores[number] / scores[lenders[0]]
        amount = scores[number] * share_of_best**0.5
        for distance, share in _NEIGHBOUR_SHARES:
            neighbour = number + distance
            new_scores[neighbour] = new_scores.get(neighbour, 0.0) + amount * share
    return new_scores


def _rank(scores: dict[int, float]) -> list[int]:
    return sorted(scores, key=scores.__getitem__, reverse=True)
