"""What goes down to the gateways: each structure's active model, and the periods whose raw data is wanted.

- The registry alone says which model is active. A model file that the config names is adopted into it, and again only
  when it holds another model.
- Two cursors in memory follow the registry's choices and the wanted periods. What is new is published as a retained
  message, so a gateway that is offline gets the latest when it returns. Models are signed.
- A broker that restarts may forget what it retained, so each new connection resets the cursors and sends it all again.
  It also sends an empty acknowledgement, which makes each gateway resend what is unacknowledged.
"""

import logging
import sqlite3
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from spanward.errors import InputError
from spanward.model import model_file
from spanward.settings import Structure
from spanward.wire import signing, topics
from spanward.wire.client import Link
from spanward.wire.messages import MAX_PERIODS, Ack, Wanted, encode
from spanward_cloud.database.cases import SYSTEM
from spanward_cloud.database.database import Database
from spanward_cloud.models.cache import ModelCache
from spanward_cloud.models.choices import adopt

log = logging.getLogger(__name__)

_FROM_CONFIG = "From the file that the config names."


class Delivery:
    def __init__(
        self,
        structures: Sequence[Structure],
        models: ModelCache,
        database: Database,
        key: Ed25519PrivateKey | None,
        link: Link,
        problems: dict[str, str],
    ) -> None:
        self._paths = {structure.id: structure.model for structure in structures if structure.model}
        self._models = models
        self._database = database
        self._key = key
        self._link = link
        self._problems = problems
        self._connections = 0
        self._file_states: dict[str, object] = {}  # By structure, the state of its model file when last read.
        self._sent_models: dict[str, str] = {}
        self._chosen_up_to = self._wanted_up_to = 0

    def check(self, served: Collection[str]) -> None:
        """Adopt the model files that have changed, and publish what is new for the structures in `served`."""
        for structure, path in self._paths.items():
            try:
                self._check_file(structure, path)
            except (InputError, OSError, sqlite3.OperationalError) as error:
                if self._problems.get(f"Model of {structure}") != str(error):
                    log.error("%s; the gateway keeps the model it has", error)
                self._problems[f"Model of {structure}"] = str(error)
        if not self._link.ready.is_set():
            return
        if self._connections != self._link.connections:
            self._connections, self._sent_models, self._chosen_up_to, self._wanted_up_to = (
                self._link.connections,
                {},
                0,
                0,
            )
            for structure in served:
                self._link.publish(topics.ack(structure), encode(Ack(1, 0, [])))
        for choice_id, structure, model_id in self._database.registry.chosen_after(self._chosen_up_to):
            self._chosen_up_to = choice_id
            if (
                self._key
                and structure in served
                and self._sent_models.get(structure) != model_id
                and (model := self._models.get(model_id))
            ):
                signed = signing.sign(self._key, structure, time.time_ns(), model_file.to_bytes(model))
                self._link.publish(topics.model(structure), signed, qos=1, retain=True)
                self._sent_models[structure] = model_id
                log.info("%s: sent model %s", structure, model_id)
        for structure, wanted_id in self._database.newly_wanted(self._wanted_up_to):
            if structure in served:
                periods_ns = self._database.wanted(structure, MAX_PERIODS)
                self._link.publish(topics.wanted(structure), encode(Wanted(periods_ns)), qos=1, retain=True)
            self._wanted_up_to = max(self._wanted_up_to, wanted_id)

    def _check_file(self, structure: str, path: Path) -> None:
        """Adopt the file's model once. After a restart, what has been trained or chosen since still stands."""
        stat = path.stat() if path.exists() else None
        state = stat and (stat.st_mtime_ns, stat.st_size, stat.st_ino)
        if self._file_states.get(structure) == state:
            return
        self._file_states[structure] = state
        if stat:
            model, registry = model_file.load_model(path), self._database.registry
            del self._file_states[structure]  # A full disk, unlike a bad file, is worth another try.
            last_adopted = next((c.version for c in registry.choices(structure) if c.note == _FROM_CONFIG), None)
            if last_adopted is None or registry.version(structure, last_adopted).model != model.id:
                adopt(self._database, self._models, structure, model, SYSTEM, _FROM_CONFIG)
            self._file_states[structure] = state
        self._problems.pop(f"Model of {structure}", None)
