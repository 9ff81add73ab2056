"""The [gateway] table of the config file."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from spanward.names import Id
from spanward.recordings.columns import acceleration_unit_g
from spanward.recordings.trace import MAX_RATE_HZ, MIN_RATE_HZ
from spanward.settings import Broker, Positive, Settings


class JsonSettings(Settings, frozen=True):
    """The layout of one kind of JSON message. Its fields are named by their paths, such as 'data.accel.2'."""

    topic: str  # A level may be {structure}, {node} or +.
    rate_hz: Annotated[float, Meta(ge=MIN_RATE_HZ, le=MAX_RATE_HZ)]
    structure: Id | None = None  # It is needed unless the topic names the structure.
    node: str = "node"  # The field that names the node, unless the topic does.
    x: str | None = None
    y: str | None = None
    z: str | None = None
    time: str | None = None  # The field with the time of the first sample. None stamps messages on arrival.
    temperature: str | None = None
    unit: str | None = None
    scale_g: Annotated[float, Meta(ge=1e-12, le=1)] | None = None  # It replaces `unit` if the samples are counts.
    range_g: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    jitter_s: Annotated[float, Meta(ge=0, le=0.05)] = 0.005  # A stamp this close to its due time is never a gap.

    def __post_init__(self) -> None:
        levels = self.topic.split("/")
        placeholders = [level for level in levels if set(level) & set("{}+#") and level != "+"]
        if (
            not self.topic
            or not set(placeholders) <= {"{structure}", "{node}"}
            or len(set(placeholders)) < len(placeholders)
        ):
            raise ValueError("each level of topic is plain text, {structure}, {node} or +")
        if ("{structure}" in levels) == bool(self.structure):
            raise ValueError("give the structure either as {structure} in topic, or as structure")
        if not self.axes or bool(self.scale_g) == bool(self.unit_g):
            raise ValueError("name a field for x, y or z, and give either unit (g, mg or m/s2) or scale_g")

    @property
    def axes(self) -> str:
        return "".join(axis for axis in "xyz" if getattr(self, axis))

    @property
    def unit_g(self) -> float:
        return acceleration_unit_g(self.unit or "") or 0.0


class GatewaySettings(Settings, frozen=True):
    id: Id = "gateway"
    uplink: Broker | None = None  # None means that the cloud is on the nodes' broker.
    mode: Literal["all", "events"] = "all"
    batch_s: Annotated[float, Meta(gt=0, le=600)] | None = None
    straggler_s: Positive = 600.0
    outbox_mb: Positive = 2000.0
    node_kb_per_s: Positive = 1000.0
    cloud_key_file: Path | None = None  # None looks where a cloud with the same data_dir puts it.
    json: tuple[JsonSettings, ...] = ()
    threshold_g: Annotated[float, Meta(gt=0, le=100)] | None = None  # None follows each node's noise.

    @property
    def batch_seconds(self) -> float:
        return self.batch_s or (10.0 if self.mode == "all" else 60.0)
