"""Parcels as a gateway would send them, and a cloud's ingest to take them."""

from spanward.wire import topics
from spanward.wire.client import Received
from spanward.wire.messages import GatewayStatus, Parcel, Report, encode, encode_report
from spanward.wire.packs import pack
from spanward_cloud.ingest import Ingest
from spanward_cloud.models.cache import ModelCache

NOW_NS = 1_800_000_000 * 10**9


def samples(frames, number=1, structure="a"):
    return Received(topics.samples(structure), encode(Parcel(1, 7, number, None, pack(frames))))


def status(gateway="g", online=True, **fields):
    return Received(topics.status(gateway), encode(GatewayStatus(online, **fields)))


def report(number, events=(), heard_ns=None, after=None, model=None, structure="a", gateway="g", outbox=7, **fields):
    body = encode_report(Report(gateway, model and model.id, heard_ns or {}, [*map(encode, events)], **fields))
    return Received(topics.report(structure), encode(Parcel(1, outbox, number, after, body)))


def ingest(database, model=None, structures=(), now_ns=NOW_NS):
    models = ModelCache(database.folder / "models", {})
    if model:
        models.keep(model)
    return Ingest(database, models, structures, 0, now_ns)


def take(database, *messages, model=None):
    """Through a cloud that has just started."""
    return ingest(database, model).take(messages, 0, NOW_NS)
