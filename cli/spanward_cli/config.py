"""The config file. One file describes a site, and each daemon reads its part."""

import tomllib
from pathlib import Path

import msgspec

from spanward.errors import InputError
from spanward.names import ID_PATTERN, ID_RULE, require_unique
from spanward.settings import Broker, Settings, Structure
from spanward_cloud.settings import CloudSettings
from spanward_gateway.settings import GatewaySettings
from spanward_sim.scenario import Scenario


class Config(Settings, frozen=True):
    data_dir: Path
    mqtt: Broker = Broker()
    structures: tuple[Structure, ...] = ()
    gateway: GatewaySettings = GatewaySettings()
    cloud: CloudSettings = CloudSettings()
    sim: Scenario = Scenario()

    def __post_init__(self) -> None:
        require_unique((structure.id for structure in self.structures), "structure")


def load_config(path: Path | None) -> Config:
    """Paths in the file count from its folder. Without a file, everything has its default."""

    def beside(_: type, value: object) -> Path:
        if not isinstance(value, str):
            raise TypeError("Expected a path in quotes")
        return (path.parent if path else Path()) / Path(value).expanduser()

    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
        return msgspec.convert({"data_dir": "spanward-data"} | tables, Config, dec_hook=beside)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        problem = str(error).replace(f"`str` matching regex {ID_PATTERN!r}", ID_RULE)
        problem = problem.replace("Object contains unknown field", "unknown key").replace(" - at `$.", ", in `")
        problem = problem.replace("Object missing required field", "missing key")
        raise InputError(f"{path}: {problem}") from error
