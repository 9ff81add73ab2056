"""The parts of the config file that more than one role reads."""

from pathlib import Path
from typing import Annotated

import msgspec

from spanward.names import Id

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e12)]
Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base of every config table: an unknown key is an error."""


class Broker(Settings, frozen=True):
    host: Annotated[str, msgspec.Meta(pattern=r"\A[\w.:-]+\Z")] = "127.0.0.1"
    port: Port = 1883


class Structure(Settings, frozen=True):
    id: Id
    name: str = ""
    model: Path | None = None
    nodes: tuple[Id, ...] = ()
    silence_s: Positive = 120.0
