"""The [gateway] table of the config file."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from spanward.names import Id
from spanward.settings import Broker, Positive, Settings


class GatewaySettings(Settings, frozen=True):
    id: Id = "gateway"
    uplink: Broker | None = None  # None: the cloud is on the nodes' broker
    mode: Literal["all", "events"] = "all"
    batch_s: Annotated[float, Meta(gt=0, le=600)] | None = None
    outbox_mb: Positive = 2000.0
    node_kb_per_s: Positive = 1000.0
    cloud_key_file: Path | None = None  # None: where a cloud with the same data_dir puts it
    threshold_g: Annotated[float, Meta(gt=0, le=100)] | None = None  # None: follow each node's noise

    @property
    def batch_seconds(self) -> float:
        return self.batch_s or (10.0 if self.mode == "all" else 60.0)
