"""Each structure's model, kept on disk as the cloud signed it."""

import logging
from pathlib import Path

from spanward.errors import InputError
from spanward.files import replacing
from spanward.model import model_file
from spanward.model.model import Model
from spanward.times import readable
from spanward.wire.signing import verify

log = logging.getLogger(__name__)


class SignedModels:
    def __init__(self, folder: Path, cloud_key: Path) -> None:
        self.refused: dict[str, str] = {}  # By structure, why the latest model that it was sent does not run.
        self._folder = folder
        self._cloud_key = cloud_key
        self._issued_ns: dict[str, int] = {}

    def load(self, structure: str) -> Model | None:
        path = self._path(structure)
        if not path.exists():
            return None
        try:
            signed = verify(self._cloud_key, structure, path.read_bytes())
            model = model_file.from_bytes(signed.model)
        except (InputError, OSError) as error:
            log.error("%s: %s; waiting for the cloud to send it again", path, error)
            return None
        self._issued_ns[structure] = signed.issued_ns
        return model

    def accept(self, structure: str, payload: bytes) -> Model:
        try:
            model = self._verify_and_keep(structure, payload)
        except InputError as error:
            self.refused[structure] = f"{structure}: {error}"
            raise
        self.refused.pop(structure, None)
        return model

    def _verify_and_keep(self, structure: str, payload: bytes) -> Model:
        signed = verify(self._cloud_key, structure, payload)
        running_ns = self._issued_ns.get(structure, 0)
        if signed.issued_ns < running_ns:
            raise InputError(
                f"the model was signed at {readable(signed.issued_ns)}, before the one that runs. "
                f"If the cloud's clock was wrong, delete {self._path(structure)} and restart"
            )
        model = model_file.from_bytes(signed.model)
        if signed.issued_ns > running_ns:
            try:
                with replacing(self._path(structure)) as file:
                    file.write(payload)
            except OSError as error:  # It runs all the same, and the broker gives it again after a restart.
                log.error("%s: its model cannot be kept on disk (%s)", structure, error)
        self._issued_ns[structure] = signed.issued_ns
        return model

    def _path(self, structure: str) -> Path:
        return self._folder / f"{structure}.signed"
