"""Ids of structures, nodes and gateways. They appear in topics, paths and queries, so their form is narrow."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated

import msgspec

ID_PATTERN = r"\A[A-Za-z0-9][A-Za-z0-9_.-]{0,63}\Z"
ID_RULE = "1 to 64 letters, digits, '_', '.' or '-', starting with a letter or digit"

Id = Annotated[str, msgspec.Meta(pattern=ID_PATTERN)]
is_id = re.compile(ID_PATTERN).match


def require_unique(ids: Iterable[str], kind: str) -> None:
    for name, count in Counter(ids).items():
        if count > 1:
            raise ValueError(f"{kind} '{name}' is listed {count} times")


def by_length(name: str) -> tuple[int, str]:
    """A key for sorting, which puts n2 before n10."""
    return len(name), name
