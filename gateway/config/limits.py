"""Hard limits on what the network may ask of the gateway. The defaults are well above real use."""

from pydantic import Field

from isthmus.gateway.config.values import Count, Duration, Section

MIB = 1024 * 1024


class Limits(Section):
    body_bytes: Count = Field(default=16 * MIB, description="The size of a request's body.")
    json_depth: Count = Field(default=64, description="How deeply a request's JSON may nest.")
    parts: Count = Field(default=1000, description="The parts in one message.")
    open_streams: Count = Field(default=10_000, description="The streams that one process holds open.")
    waiting_tasks: Count = Field(default=20_000, description="The paused tasks that one caller may have.")
    call_depth: Count = Field(default=16, description="How deeply agents may call agents.")
    registered_clients: Count = Field(default=10_000, description="The OAuth clients that may register themselves.")
    remote_bytes: Count = Field(
        default=64 * MIB, description="What a remote agent or server may send back for one call."
    )
    remote_idle_seconds: Duration = Field(default=300, description="How long a remote may stay silent during a call.")
