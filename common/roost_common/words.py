"""Numbers as people read them."""


def size(amount: int) -> str:
    """1610612736 is `1.5 GiB`."""
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if amount >= 2**power:
            return f"{round(amount / 2**power, 2):g} {unit}"
    return f"{amount} B"


def count(number: int, singular: str, plural: str = "") -> str:
    """`1 replica`, `2 copies`."""
    return f"{number} {singular if number == 1 else plural or singular + 's'}"
