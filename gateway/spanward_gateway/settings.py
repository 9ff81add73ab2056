"""The [gateway] table of the config file."""

from typing import Annotated

from msgspec import Meta

from spanward.names import Id
from spanward.settings import Broker, Positive, Settings


class GatewaySettings(Settings, frozen=True):
    id: Id = "gateway"
    structures: tuple[Id, ...] = ()  # none: every structure on the broker
    uplink: Broker | None = None  # None: the cloud is on the nodes' broker
    threshold_g: Annotated[float, Meta(gt=0, le=100)] | None = None  # None: follow each node's noise
    outbox_mb: Positive = 2000.0
