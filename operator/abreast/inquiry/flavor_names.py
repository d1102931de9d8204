"""Names a Flavor after the value of its node label, as briefly as stays clear: NVIDIA-H100-80GB-HBM3 is h100."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence

_NOISE = {"nvidia", "tesla", "geforce", "amd", "instinct", "standard", "podslice", "slice"}
_LONGEST = 56  # with a number after it, a name still fits in a label


def flavor_names(values: Sequence[tuple[str, bool]], taken: Collection[str]) -> list[str]:
    """Returns a name for each value. With a value comes whether it is a GPU's product name, which may be cut short."""
    spellings = [_spellings(*each) for each in values]
    wanted = Counter(name for each in spellings for name in set(each))
    names: list[str] = []
    for each in spellings:
        clear = (name for name in each if wanted[name] == 1)
        numbered = (name for number in itertools.count(2) if (name := f"{each[-1]}-{number}") not in wanted)
        options = itertools.chain(clear, each[-1:], numbered)
        names.append(next(name for name in options if name not in taken and name not in names))
    return names


def _spellings(value: str, is_product: bool) -> list[str]:
    """Shortest first: the model, the model with its memory, and all that the value says."""
    given = re.findall(r"[a-z0-9]+", value.lower())
    words = [word for word in given if word not in _NOISE] or given or ["gpu"]
    ways = [words]
    if is_product:
        end = next((at + 1 for at, word in enumerate(words) if not word.isalpha()), len(words))
        memory = [word for word in words[end:] if re.fullmatch(r"[0-9]+gb", word)]
        ways = [words[:end], words[:end] + memory[:1], words]
    return ["-".join(each)[:_LONGEST].rstrip("-") for each in ways]
