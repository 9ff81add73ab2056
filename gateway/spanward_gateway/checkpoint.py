"""The analysis under way as bytes, so that a restart changes no verdict."""

from typing import Any, TypeVar

import msgspec
import numpy as np

from spanward.errors import InputError
from spanward.wire.compression import compress, decompress

T = TypeVar("T")

_LARGEST_BYTES = 1 << 32


def to_bytes(state: object) -> bytes:
    def flatten(array: np.ndarray[Any, Any]) -> object:
        return array.dtype.str, array.shape, array.tobytes()

    return compress(msgspec.msgpack.encode(state, enc_hook=flatten))


def from_bytes(content: bytes, kind: type[T]) -> T:
    def restore(_: type, flat: Any) -> object:
        return np.frombuffer(flat[2], flat[0]).reshape(flat[1]).copy()

    try:
        return msgspec.msgpack.decode(decompress(content, _LARGEST_BYTES), type=kind, dec_hook=restore)
    except ValueError as error:
        raise InputError(f"its checkpoint cannot be read ({error})") from error
