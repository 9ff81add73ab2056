"""What goes down to the gateways: each structure's model whenever its file changes, and the periods wanted."""

import logging
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from spanward.detect import model_file
from spanward.errors import InputError
from spanward.settings import Structure
from spanward.wire import signing, topics
from spanward.wire.client import Link
from spanward.wire.messages import MAX_PERIODS, Ack, Wanted, encode
from spanward_cloud.store.models import ModelShelf
from spanward_cloud.store.record import Record

log = logging.getLogger(__name__)


class Delivery:
    def __init__(
        self,
        structures: Sequence[Structure],
        shelf: ModelShelf,
        record: Record,
        key: Ed25519PrivateKey,
        link: Link,
        problems: dict[str, str],
    ) -> None:
        self._paths = {structure.id: structure.model for structure in structures if structure.model}
        self._shelf = shelf
        self._record = record
        self._key = key
        self._link = link
        self._problems = problems
        self._connections = 0
        self._sent: dict[str, object] = {}  # by structure, the state of its model file
        self._wanted_up_to = 0

    def check(self, known: Iterable[str]) -> None:
        if not self._link.ready.is_set():
            return
        if self._connections != self._link.connections:  # a broker that restarts may forget what it retained
            self._connections, self._sent, self._wanted_up_to = self._link.connections, {}, 0
            for structure in known:
                self._link.publish(topics.ack(structure), encode(Ack(1, 0, [])))
        for structure, path in self._paths.items():
            try:
                self._check_model(structure, path)
            except (InputError, OSError) as error:
                if self._problems.get(f"Model of {structure}") != str(error):
                    log.error("%s; the gateway keeps the model it has", error)
                self._problems[f"Model of {structure}"] = str(error)
        for structure, latest in self._record.newly_wanted(self._wanted_up_to):
            periods_ns = self._record.wanted(structure, MAX_PERIODS)
            self._link.publish(topics.wanted(structure), encode(Wanted(periods_ns)), qos=1, retain=True)
            self._wanted_up_to = max(self._wanted_up_to, latest)

    def _check_model(self, structure: str, path: Path) -> None:
        found = path.stat() if path.exists() else None
        state = found and (found.st_mtime_ns, found.st_size, found.st_ino)
        if structure in self._sent and self._sent[structure] == state:
            return
        self._sent[structure] = state
        if found is None:
            log.info("%s: no model at %s yet; it will be sent when it appears", structure, path)
        else:
            model = model_file.load_model(path)
            del self._sent[structure]  # a full disk, unlike a bad file, is worth another try
            self._shelf.keep(model)
            signed = signing.sign(self._key, structure, time.time_ns(), model_file.to_bytes(model))
            self._link.publish(topics.model(structure), signed, qos=1, retain=True)
            self._sent[structure] = state
            log.info("%s: sent model %s", structure, model.id)
        self._problems.pop(f"Model of {structure}", None)
