"""The config file. One file describes a site, and each daemon reads its part."""

import tomllib
from pathlib import Path

import msgspec

from spanward.errors import InputError
from spanward.names import ID_PATTERN, ID_RULE, is_id, require_unique
from spanward.recordings.options import ReadOptions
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
    recordings: ReadOptions = ReadOptions()
    sim: Scenario = Scenario()

    def __post_init__(self) -> None:
        require_unique((structure.id for structure in self.structures), "structure")
        if 0 < sum(structure.cloud is None for structure in self.structures) < len(self.structures):
            raise ValueError("if one structure names its cloud, all must")

    @property
    def cloud_dir(self) -> Path:
        return self.data_dir / "cloud"

    @property
    def cloud_broker(self) -> Broker:
        return self.cloud.mqtt or self.gateway.uplink or self.mqtt

    @property
    def cloud_structures(self) -> list[Structure]:
        """The structures that this config's cloud serves."""
        served = [structure for structure in self.structures if structure.cloud in (None, self.cloud.id)]
        if self.structures and not served:
            names = ", ".join(sorted({structure.cloud or "" for structure in self.structures}))
            raise InputError(f"no structure has cloud '{self.cloud.id}'. Set id in [cloud] to one of: {names}")
        return served

    def served_by(self, gateway: str) -> list[str]:
        """The ids of a gateway's structures. If no structure names a gateway, there are none, and it serves all."""
        if not is_id(gateway):
            raise InputError(f"a gateway's id must be {ID_RULE}")
        if not any(structure.gateway for structure in self.structures):
            return []
        gateways = {structure.id: structure.gateway or self.gateway.id for structure in self.structures}
        if gateway not in gateways.values():
            raise InputError(
                f"no structure has gateway '{gateway}'. Give --id one of: {', '.join(sorted({*gateways.values()}))}"
            )
        return [structure for structure, serving in gateways.items() if serving == gateway]


def load_config(path: Path | None) -> Config:
    """Read a config file. Without one, every setting has its default."""
    try:
        text = path.read_text(encoding="utf-8-sig") if path else ""
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from error
    return parse_config(text, path.parent if path else Path(), str(path))


def parse_config(text: str, folder: Path, source: str) -> Config:
    """Relative paths in `text` start from `folder`. `source` names the config in errors."""

    def resolve_path(_: type, value: object) -> Path:
        if not isinstance(value, str):
            raise TypeError("Expected a path in quotes")
        return folder / Path(value).expanduser()

    try:
        return msgspec.convert({"data_dir": "spanward-data"} | tomllib.loads(text), Config, dec_hook=resolve_path)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        problem = str(error).replace(f"`str` matching regex {ID_PATTERN!r}", ID_RULE)
        problem = problem.replace("Object contains unknown field", "unknown key").replace(" - at `$.", ", in `")
        problem = problem.replace("Object missing required field", "missing key").replace(" | null", "")
        if "key `password`" in problem or "key `token`" in problem:
            problem += ". Secrets stay out of the config: name a file or a variable with its _file or _env key"
        raise InputError(f"{source}: {problem}") from error
