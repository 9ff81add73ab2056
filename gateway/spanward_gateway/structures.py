"""The structures that a gateway serves. Those of the config always have room, whatever else publishes."""

import logging
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from spanward.errors import InputError
from spanward.wire.messages import MAX_STRUCTURES, Served
from spanward_gateway.models import SignedModels
from spanward_gateway.outbox import Outbox
from spanward_gateway.receipts import Receipts
from spanward_gateway.settings import GatewaySettings
from spanward_gateway.stream import StructureStream
from spanward_gateway.uplink import Send, Uplink

log = logging.getLogger(__name__)

_CROWD = 100
_IDLE_S, _IDLE_IN_A_CROWD_S = 2 * 86400.0, 30.0


class Assignment(NamedTuple):
    listed: Mapping[str, Collection[str]]  # The config's structures, each with its nodes.
    is_exclusive: bool  # Otherwise it also serves any other structure on its broker.

    def includes(self, structure: str) -> bool:
        return structure in self.listed or not self.is_exclusive


class Structure(NamedTuple):
    stream: StructureStream
    receipts: Receipts
    uplink: Uplink


class Structures:
    """One that is no longer assigned stays until its parcels have gone. So does a *stranger* that has gone quiet: a
    name that the config does not list, and that has never had a model or a whole interval.
    """

    def __init__(
        self, settings: GatewaySettings, assignment: Assignment, outbox: Outbox, models: SignedModels, send: Send
    ) -> None:
        self.by_name: dict[str, Structure] = {}
        self.node_count = 0
        self._settings, self._assignment, self._outbox = settings, assignment, outbox
        self._models, self._send = models, send
        for name in dict.fromkeys((*assignment.listed, *outbox.structures())):
            self._open(name)

    def __iter__(self) -> Iterator[Structure]:
        return iter(self.by_name.values())

    def require(self, name: str) -> Structure:
        """The structure, which is opened if it is new and there is room."""
        if name not in self.by_name:
            if len(self.by_name) >= MAX_STRUCTURES:
                raise InputError(
                    f"a gateway can serve at most {MAX_STRUCTURES} structures: list this one in the config"
                )
            self._open(name)
        return self.by_name[name]

    def served(self) -> dict[str, Served]:
        assigned = (structure.stream for structure in self if self._assignment.includes(structure.stream.name))
        return {
            stream.name: Served(stream.pipeline.model_id, self._outbox.holds_from_ns(stream.name))
            for stream in islice(assigned, MAX_STRUCTURES)
        }

    def forget_idle(self, now_s: float) -> None:
        streams = [structure.stream for name, structure in self.by_name.items() if name not in self._assignment.listed]
        unwanted = [stream for stream in streams if stream.is_stranger or self._assignment.is_exclusive]
        idle_s = _IDLE_IN_A_CROWD_S if len(unwanted) > _CROWD or self._assignment.is_exclusive else _IDLE_S
        idle = [stream for stream in unwanted if stream.is_idle(now_s - idle_s)]
        with self._outbox.transaction():
            gone = [stream for stream in idle if self._outbox.forget(stream.name)]
        for stream in gone:
            del self.by_name[stream.name]
            self.node_count -= len(stream.pipeline.nodes)

    def _open(self, name: str) -> None:
        model = self._models.load(name)
        stream = StructureStream(name, self._settings, self._outbox, model, self._assignment.listed.get(name, ()))
        self.by_name[name] = Structure(stream, Receipts(), Uplink(name, self._outbox, self._send))
        self.node_count += len(stream.pipeline.nodes)
        log.info("%s: %s", name, f"running model {model.id}" if model else "learning (no model yet)")
