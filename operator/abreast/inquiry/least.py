"""Finds the least number that is enough, where each try is costly."""

from collections.abc import Callable


def least(is_enough: Callable[[int], bool], guess: int, most: int, step: int = 1) -> int | None:
    """Searches from 1 to `most`, in steps that double away from the guess. A right guess costs two tries.

    The answer is less than one `step` too high. It has been tried and was enough, even if `is_enough` gives up part of
    the way and refuses the rest.
    """
    too_few, enough = 0, most + 1
    number, stride = min(max(guess, 1), most), step
    while too_few < number < enough:
        if is_enough(number):
            enough, number = number, number - stride
        else:
            too_few, number = number, min(number + stride, most)
        stride *= 2
    while enough - too_few > step:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if is_enough(middle) else (middle, enough)
    return enough if enough <= most else None
