"""Wording that messages share."""


def counted(count: int, thing: str) -> str:
    """As in "1 node" and "1,200 nodes"."""
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
