"""The Messages API as Amazon, Google and Microsoft serve it."""

import base64
import json
import re
import struct
import zlib

from tests.support.model_server.billing import DATED, MODELS
from tests.support.model_server.checks import fields, need
from tests.support.model_server.messages import VERSIONS, Messages
from tests.support.model_server.tokenizer import blocks_of

_DATES = {name: dated.rpartition("-")[2] for dated, name in DATED.items()}
_BEDROCK_IDS = {f"{name}-{_DATES[name]}-v1:0" if name in _DATES else name: name for name in MODELS}
_BEDROCK_IDS |= {f"{name}-v1:0": name for name in ("claude-sonnet-4-6", "claude-opus-4-7")}
_VERTEX_IDS = {f"{name}@{_DATES[name]}" if name in _DATES else name: name for name in MODELS}
_SIGNED = re.compile(r"AWS4-HMAC-SHA256 Credential=\S+/aws4_request, ?SignedHeaders=\S+, ?Signature=[0-9a-f]{64}")
_AWS_ERRORS = {
    400: "ValidationException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}
_GOOGLE_ERRORS = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}


def _without(body, *names):
    for name in names:
        need(name not in body, f"{name}: extra inputs are not permitted")


def _opened(body, version, **added):
    """Bedrock and Vertex take the version in the body, and fetch nothing."""
    need(body.get("anthropic_version") in (version, VERSIONS[-1]), "anthropic_version: a known version is required")
    _without(body, "inference_geo", "service_tier", "speed", "container", "mcp_servers", *added)
    for message in body["messages"]:
        for block in blocks_of(message["content"]):
            need(block.get("source", {}).get("type") not in ("url", "file"), "URL and file sources are not supported")
    return {name: value for name, value in body.items() if name not in ("anthropic_version", "anthropic_beta")} | added


def _signed_or_bearer(call):
    """A signature must be there, and is not verified."""
    signed = _SIGNED.fullmatch(call.http.headers.get("authorization", ""))
    return signed or call.bearer == call.server.key


class Bedrock(Messages):
    cloud = "bedrock"
    id_header = "x-amzn-requestid"
    stream_type = "application/vnd.amazon.eventstream"

    @property
    def counting(self):
        return self.http.match_info["action"] == "count-tokens"

    @property
    def betas(self):
        return self.invoked.get("anthropic_beta", [])

    def authorize(self):
        need(_signed_or_bearer(self), "The security token included in the request is invalid.", 403)

    def unwrap(self):
        self.invoked = self.body
        if self.counting:
            fields(self.body, "request", "input")
            self.invoked = json.loads(base64.b64decode(self.body["input"]["invokeModel"]["body"]))
        streams = self.http.match_info["action"] == "invoke-with-response-stream"
        body = _opened(self.invoked, "bedrock-2023-05-31", model=self.http.match_info["model"], stream=streams)
        if self.counting:
            need(body.pop("max_tokens", None), "max_tokens: field required")
            del body["stream"]
        return body

    def resolve(self, model_id):
        found = re.fullmatch(r"(?:(global|us|eu|apac|jp|au)\.)?anthropic\.(.+)", model_id)
        need(found and found[2] in _BEDROCK_IDS, "The provided model identifier is invalid.")
        self.percent = 100 if found[1] == "global" else 110
        return _BEDROCK_IDS[found[2]]

    def count(self):
        return {"inputTokens": super().count()["input_tokens"]}

    def error(self, fail):
        status = 503 if fail.status == 529 else fail.status
        response = self.json({"message": fail.message}, status, fail.retry_after)
        response.headers["x-amzn-errortype"] = _AWS_ERRORS.get(status, "InternalServerException")
        return response

    def opening(self):
        return [event for event in super().opening() if event["type"] != "ping"]

    def frame(self, event):
        if event["type"] == "error":
            headers = {":message-type": "exception", ":exception-type": "serviceUnavailableException"}
            return _aws_frame(headers, {"message": event["error"]["message"]})
        chunk = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
        return _aws_frame({":message-type": "event", ":event-type": "chunk"}, chunk)


def _aws_frame(headers, payload):
    """Two lengths and their checksum, headers of type 7 (string), the payload, and a checksum of it all."""
    head = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in (headers | {":content-type": "application/json"}).items()
    )
    body = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(head) + len(body), len(head))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + head + body
    return frame + struct.pack(">I", zlib.crc32(frame))


class Mantle(Messages):
    """Bedrock's endpoint that speaks the Messages API itself. Its ids have no `global.`."""

    cloud = "mantle"
    percent = 110

    def authorize(self):
        need(_signed_or_bearer(self) or self.http.headers.get("x-api-key") == self.server.key, "invalid API key", 401)

    def unwrap(self):
        _without(self.body, "inference_geo", "speed")
        return super().unwrap()

    def resolve(self, model_id):
        return model_id.removeprefix("anthropic.") if model_id.startswith("anthropic.") else None


class Vertex(Messages):
    cloud = "vertex"

    @property
    def counting(self):
        return self.http.match_info["model"] == "count-tokens"

    def authorize(self):
        need(self.bearer == self.server.key, "Request had invalid authentication credentials.", 401)

    def unwrap(self):
        if self.counting:
            return _opened(self.body, "vertex-2023-10-16")
        streams = self.http.match_info["action"] == "streamRawPredict"
        need(self.body.get("stream", False) == streams, "stream: must be true for streamRawPredict, and only for it")
        return _opened(self.body, "vertex-2023-10-16", model=self.http.match_info["model"])

    def resolve(self, model_id):
        return _VERTEX_IDS.get(model_id)

    def error(self, fail):
        """Google answers for credentials, models and quota; Anthropic for the rest."""
        if fail.status not in _GOOGLE_ERRORS:
            return super().error(fail)
        error = {"code": fail.status, "message": fail.message, "status": _GOOGLE_ERRORS[fail.status]}
        streams = self.http.match_info["action"] == "streamRawPredict"
        return self.json([{"error": error}] if streams else {"error": error}, fail.status, fail.retry_after)


class Foundry(Messages):
    cloud = "foundry"

    def authorize(self):
        keys = {self.http.headers.get("x-api-key"), self.http.headers.get("api-key"), self.bearer}
        need(keys - {None} == {self.server.key}, "Access denied due to invalid subscription key.", 401)

    def unwrap(self):
        _without(self.body, "inference_geo", "speed")
        return super().unwrap()

    def resolve(self, model_id):
        return self.server.deployments.get(model_id, model_id)

    def error(self, fail):
        """Azure answers for credentials, deployments and quota; Anthropic for the rest."""
        code = {401: "401", 404: "DeploymentNotFound", 429: "RateLimitReached"}.get(fail.status)
        if code is None:
            return super().error(fail)
        return self.json({"error": {"code": code, "message": fail.message}}, fail.status, fail.retry_after)
