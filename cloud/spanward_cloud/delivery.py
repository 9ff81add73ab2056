"""Sending each structure's model file to its gateway, at the start and whenever the file changes."""

import logging
from collections.abc import Sequence

from spanward.detect import model_file
from spanward.errors import InputError
from spanward.settings import Structure
from spanward.wire import topics
from spanward.wire.client import Link
from spanward_cloud.store.models import ModelShelf

log = logging.getLogger(__name__)


class ModelDelivery:
    def __init__(
        self, structures: Sequence[Structure], shelf: ModelShelf, link: Link, problems: dict[str, str]
    ) -> None:
        self._paths = {structure.id: structure.model for structure in structures if structure.model}
        self._shelf = shelf
        self._link = link
        self._problems = problems
        self._sent: dict[str, object] = {}

    def check(self) -> None:
        if not self._link.ready.is_set():
            return
        for structure, path in self._paths.items():
            found = path.stat() if path.exists() else None
            # A broker that restarts may forget what it retained, so a new connection counts as a change.
            version = found and (found.st_mtime_ns, found.st_size, found.st_ino, self._link.connections)
            if structure in self._sent and self._sent[structure] == version:
                continue
            self._sent[structure] = version
            self._problems.pop(f"Model of {structure}", None)
            if found is None:
                log.info("%s: no model at %s yet; it will be sent when it appears", structure, path)
                continue
            try:
                model = model_file.load_model(path)
            except InputError as error:
                log.error("%s; the gateway keeps the model it has", error)
                self._problems[f"Model of {structure}"] = str(error)
                continue
            self._shelf.keep(model)
            self._link.publish(topics.model(structure), model_file.to_bytes(model), qos=1, retain=True)
            log.info("%s: sent model %s", structure, model.id)
