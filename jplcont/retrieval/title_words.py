"""A playlist title as words, and the words that one slip of the keyboard is away from another."""

import re
import string
import unicodedata
from functools import cache

# Accents, apostrophes, and what only styles an emoji: joiners, presentation and skin tones.
_IGNORED = re.compile("[\u0300-\u036f'`\u2018\u2019\u200d\u20e3\ufe0e\ufe0f\U0001f3fb-\U0001f3ff]")
_PLAIN_LETTERS = str.maketrans("øłđ\N{LATIN SMALL LETTER DOTLESS I}", "oldi")
_DRAWN_OUT = re.compile(r"([^\W\d])\1{2,}")
_FLAG_HALVES = "\U0001f1e6-\U0001f1ff"
_WORD = re.compile(rf"[{_FLAG_HALVES}]{{1,2}}|\d+(?:s\b)?|[^\d\s{_FLAG_HALVES}]+")
_SPACED_OUT = re.compile(r"(?<!\S)\w(?: +\w(?!\S))+")
_SHORTEST_MISSPELT, _SHORTEST_WITH_WRONG_LETTER = 4, 5


def words_of(title: str) -> tuple[str, ...]:
    """Each word once. An emoji is a word, and a title of punctuation alone is one word.

    >>> words_of("W O R K O U T!!"), words_of("Été'17🔥🔥"), words_of("90's R&B"), words_of(":)")
    (('workout',), ('ete', '17', '🔥'), ('90s', 'rb'), (':)',))
    """
    text = _IGNORED.sub("", unicodedata.normalize("NFKD", title).casefold())
    spaced = "".join(map(_spaced, text.translate(_PLAIN_LETTERS)))
    joined = _SPACED_OUT.sub(lambda letters: letters[0].replace(" ", ""), spaced)
    words = _WORD.findall(_DRAWN_OUT.sub(r"\1\1", joined)) or "".join(text.split()).split()
    return tuple(dict.fromkeys(words))


@cache
def _spaced(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] in "LMN" or re.match(f"[{_FLAG_HALVES}]", character):
        return character
    # An emoji that is newer than Python's tables has no category.
    return f" {character} " if category in ("So", "Cn") else " "


def one_slip_from(word: str) -> set[str]:
    """With a letter missing, added, wrong or swapped. Short words and digits must be exact."""
    if len(word) < _SHORTEST_MISSPELT:
        return set()
    letters = {*string.ascii_lowercase, *filter(str.isalpha, word)}
    slips: set[str] = set()
    for place, letter in enumerate(word):
        if letter.isalpha():
            before, after = word[:place], word[place + 1 :]
            swapped = after[:1] + letter if after[:1].isalpha() else letter + after[:1]
            changes = ["", *(letter + new for new in letters), *(new + letter for new in letters)]
            if len(word) >= _SHORTEST_WITH_WRONG_LETTER:
                changes += letters
            slips.update(before + change + after for change in changes)
            slips.add(before + swapped + after[1:])
    return slips - {word}
