"""The prompt and the noise of each TexHub item. Needs no torch.

Word lists are lines of `slot: word, word`, and the line `prompt:` holds the sentence with its {slots}.
"""

import csv
import hashlib
import math
import re
from dataclasses import dataclass

from ..errors import AvatarTexError
from ..formats.files import read_text
from ..models import CONFIG

PAPER_WORDS = CONFIG / "texhub_words.txt"
_SLOT = re.compile(r"\{\s*(\w+)\s*\}")
_OTHER_SEPARATOR = re.compile("[;\t\uff0c\u3001]")  # a list with these would silently become one word


@dataclass(frozen=True)
class Item:
    seed: int
    item: int
    prompt: str
    words: dict[str, str]  # by slot
    noise_seed: int


@dataclass(frozen=True)
class Words:
    sentence: str
    slots: dict[str, list[str]]

    def fill(self, words: dict[str, str]) -> str:
        return _SLOT.sub(lambda slot: words[slot[1].lower()], self.sentence)

    def item(self, seed: int, number: int) -> Item:
        """Each round of items holds every combination once, and any first few use a slot's words evenly."""
        turn, place = divmod(number, math.prod(map(len, self.slots.values())))
        words, before = {}, 1
        for slot, choices in self.slots.items():
            # All slots step together. Just before a combination would recur, this one skips a word.
            skips = place % (before * len(choices)) // math.lcm(before, len(choices))
            order = sorted(choices, key=lambda word: _draw(seed, turn, slot, word))
            words[slot] = order[(place + skips) % len(choices)]
            before *= len(choices)
        return Item(seed, number, self.fill(words), words, _draw(seed, number))


def parse_words(text: str = "") -> Words:
    """The paper's lists, with each line of `text` in place of the line of that name."""
    lines = _lines(read_text(PAPER_WORDS)) | _lines(text)
    if lines.pop("version") != "1":
        raise AvatarTexError("These word lists are not of version 1. Update AvatarTex.")
    sentence = lines.pop("prompt")
    slots = {}
    for slot in (name.lower() for name in _SLOT.findall(sentence)):
        if _OTHER_SEPARATOR.search(re.sub('"[^"]*"', "", lines.get(slot, ""))):
            raise AvatarTexError(
                f'Separate the words of `{slot}:` with plain commas, or put a phrase in "quotes".'
            )
        row = next(csv.reader([lines.get(slot, "")], skipinitialspace=True), [])
        slots[slot] = list(dict.fromkeys(filter(None, map(str.strip, row))))
        if not slots[slot]:
            raise AvatarTexError(
                f"The prompt uses {{{slot}}}, which has no words. Add a line `{slot}: a, b`."
            )
    for name in _lines(text).keys() - {"version", "prompt", *slots}:
        raise AvatarTexError(
            f"The prompt has no {{{name}}}. Check the spelling, or add it to the `prompt:` line."
        )
    return Words(sentence, slots)


def _lines(text: str) -> dict[str, str]:
    lines: dict[str, str] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            found = re.fullmatch(r"\s*(\w+)\s*:(.*)", line)
            if not found or found[1].lower() in lines or len(line) > 100_000:
                raise AvatarTexError(
                    f"Line {number} of the word lists must read `slot: "
                    "word, word`, with one line for each slot."
                )
            lines[found[1].lower()] = found[2].strip()
    return lines


def _draw(*key: object) -> int:
    """48 random bits, which JavaScript holds exactly. Unlike `random`, the same in every Python."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, key)).encode()).digest()[:6], "big")
