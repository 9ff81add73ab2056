"""Nodes as they come in the field: what each records, how it stamps that, and when it sends it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

import stories
from spanward.times import HOUR_NS, SECOND_NS
from spanward.wire.frames import Framer

FROM_H = stories.COMMISSIONED_H + 8
FROM_NS = stories.START_NS + FROM_H * HOUR_NS
STRUCK = 1  # Of the nodes, which count from 0. That is n2.


class Habit(NamedTuple):
    """Each function takes the node's number and the true time in seconds."""

    awake: Callable = lambda node, at_s: True
    sent_s: Callable = lambda node, at_s: at_s
    ahead_s: Callable = lambda node, at_s: 0


def together(every_s):
    return Habit(lambda node, at_s: at_s % every_s < 600)


def in_turn(every_s, record_s=600):
    def sent_s(node, at_s):
        return at_s - at_s % every_s + record_s + 30 * (node + at_s % every_s / record_s)

    return Habit(lambda node, at_s: at_s % every_s < record_s, sent_s)


def staggered(every_s, record_s=600):
    return Habit(lambda node, at_s: (at_s - 1200 * node) % every_s < record_s)


def one_clock_off(every_s, ahead_s):
    """The struck node wakes by its own clock."""
    return Habit(
        lambda node, at_s: (at_s + ahead_s * (node == STRUCK)) % every_s < 600,
        ahead_s=lambda node, at_s: ahead_s * (node == STRUCK),
    )


def cut_off(from_s, live_first=False):
    """For 50 minutes the struck node can send nothing. Its backlog goes first, or between its live frames."""

    def sent_s(node, at_s):
        if node != STRUCK or not from_s <= at_s < from_s + 3000:
            return at_s
        return from_s + 3000 + (at_s - from_s) / 30 if live_first else from_s + 2999.9

    return Habit(sent_s=sent_s)


def triggered(every_s, blows_s):
    """The struck node also wakes for the minute of each blow."""
    minutes = {at_s // 60 for at_s in blows_s}
    return Habit(lambda node, at_s: at_s % every_s < 600 or (node == STRUCK and at_s // 60 in minutes))


def arrivals(habit, hours, blows_s=(), **bridge):
    """Each frame with the time in nanoseconds at which it is sent, in that order. Each blow is 0.6 g at one node."""
    framer, sent = Framer(1), []
    for trace in stories.recorded(FROM_H, FROM_H + hours, every_min=10, **bridge):
        node, from_s = int(trace.node[1:]) - 1, (trace.start_ns - FROM_NS) // SECOND_NS
        if not habit.awake(node, from_s):
            continue
        for at_s in (at_s for at_s in blows_s if node == STRUCK and from_s <= at_s < from_s + 60):
            since_s = np.maximum(np.arange(len(trace)) / trace.rate_hz - (at_s - from_s), 0)
            ringing = np.rint(0.6 * np.exp(-since_s) * np.sin(2 * np.pi * 6.3 * since_s) / trace.scale_g)
            trace = replace(trace, counts=trace.counts + np.outer(ringing, [a == "z" for a in trace.axes]).astype("i4"))
        stamped = replace(trace, start_ns=trace.start_ns + habit.ahead_s(node, from_s) * SECOND_NS)
        for second, frame in enumerate(framer.frames(stamped.cut(100))):
            sent.append((FROM_NS + round((habit.sent_s(node, from_s + second) + 1) * SECOND_NS), frame))
    return sorted(sent, key=lambda pair: pair[0])
