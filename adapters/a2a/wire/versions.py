"""The codec of each version, and of each JSON-RPC method."""

from collections.abc import Mapping

from isthmus.adapters.a2a.wire.codec import Codec
from isthmus.adapters.a2a.wire.merged import Merged
from isthmus.adapters.a2a.wire.plain import Plain
from isthmus.adapters.a2a.wire.requests import Operation, ProtocolVersion
from isthmus.adapters.a2a.wire.v01 import V01
from isthmus.adapters.a2a.wire.v03 import V03
from isthmus.adapters.a2a.wire.v10 import V10

CODECS: Mapping[ProtocolVersion, Codec] = {codec.protocol_version: codec for codec in (V01(), Plain(), V03(), V10())}

# `Merged` comes last, so that it takes the names that two versions share.
METHODS: Mapping[str, tuple[Codec, Operation]] = {
    method: (codec, operation)
    for codec in (CODECS["0.1"], CODECS["0.3"], CODECS["1.0"], Merged())
    for method, operation in codec.methods.items()
}

_VERSIONS: Mapping[str, ProtocolVersion] = {"0.1": "0.1", "0.2": "0.3", "0.3": "0.3", "1": "1.0", "1.0": "1.0"}


def supported_version(version: str) -> ProtocolVersion | None:
    """The version that serves one such as `0.2.6`, if any that is spoken here does."""
    return _VERSIONS.get(".".join(version.strip().removeprefix("v").split(".")[:2]))
