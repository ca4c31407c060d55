"""Arithmetic on sizes."""


def round_up(number: int, multiple: int) -> int:
    return number + -number % multiple
