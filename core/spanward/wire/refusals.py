"""Counting the messages that could not be used, and logging them without letting one sender flood the log."""

import logging
from collections import Counter

log = logging.getLogger(__name__)


class Refusals:
    def __init__(self) -> None:
        self.total = 0
        self._by_topic: Counter[str] = Counter()

    def add(self, topic: str, reason: Exception | str) -> None:
        self.total += 1
        key = topic[:300] if topic in self._by_topic or len(self._by_topic) < 1000 else "other topics"
        self._by_topic[key] += 1
        count = self._by_topic[key]
        if count <= 10 or count.bit_count() == 1:
            log.warning("Refused a message on %.200r (%d so far): %.300s", topic, count, reason)
