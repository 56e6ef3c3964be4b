"""Envoy's own errors, with the model's name and in the form that each protocol's clients read."""

from roost_common.envoy import openai
from roost_common.envoy.parts import BUFFER_BYTES, Json, extension

# On the reply of a front whose server took no connection. The gateway may then try another copy.
UNREACHED_HEADER = "x-roost-unreached"

# By the first of these that is in BoringSSL's account of the handshake.
_TLS_CAUSES = {
    "certificate has expired": "its replica's certificate has expired",
    "CERTIFICATE_VERIFY_FAILED": "its replica's certificate is not signed by the gateway's trust root",
    "ALERT_CERTIFICATE_EXPIRED": "the gateway's certificate has expired",
    "ALERT_": "its replica refused the gateway's certificate, which needs the gateway role and the same trust root",
    "WRONG_VERSION_NUMBER": "its replica has no TLS; give its agent --tls-cert, or the gateway --plaintext-servers",
}


def replies(*, over_tls: bool = False, for_gateway: bool = False) -> Json:
    """A listener's `local_reply_config`."""
    marks = [{"header": {"key": UNREACHED_HEADER, "value": "1"}}] if for_gateway else []
    mappers = [
        mapper
        for sign, cause in (_TLS_CAUSES if over_tls else {}).items()
        for mapper in _unavailable(_handshake_says(sign), f"is not serving: {cause}")
    ]
    mappers += _unavailable(
        _flagged("UC", "UR", "UPE"), "did not answer: its replica broke off, and may have run the request"
    )
    mappers += _unavailable(
        _flagged("UH", "UF"), "is not serving: none of its replicas could be reached", headers_to_add=marks
    )
    too_large = f"the request is larger than {BUFFER_BYTES // 2**20} MiB"
    mappers += _mappers(_has_status(413), too_large, {"type": "invalid_request_error", "code": "request_too_large"})
    return {"mappers": mappers}


def _has_status(status: int) -> Json:
    return {"status_code_filter": {"comparison": {"op": "EQ", "value": {"default_value": status}}}}


def _flagged(*flags: str) -> Json:
    return {"response_flag_filter": {"flags": flags}}


def _handshake_says(sign: str) -> Json:
    expression = f"upstream.transport_failure_reason.contains('{sign}')"
    kind = "access_loggers.filters.cel.v3.ExpressionFilter"
    return {"extension_filter": extension("envoy.access_loggers.extension_filters.cel", kind, expression=expression)}


def _under(prefix: str, failed: Json) -> Json:
    has_prefix = {"header_filter": {"header": {"name": ":path", "string_match": {"prefix": prefix}}}}
    return {"and_filter": {"filters": [failed, has_prefix]}}


def _unavailable(failed: Json, problem: str, **changes: object) -> list[Json]:
    message, kind = f"model '%REQ(seldon-model)%' {problem}", {"type": "server_error", "code": "model_unavailable"}
    return _mappers(failed, message, kind, status_code=503, **changes)


def _mappers(failed: Json, message: str, openai_kind: Json, **changes: object) -> list[Json]:
    forms = (
        (_under("/inference.", failed), {"text_format_source": {"inline_string": message}}),
        (_under(openai.PREFIX, failed), {"json_format": {"error": {"message": message, "param": None, **openai_kind}}}),
        (failed, {"json_format": {"error": message}}),
    )
    return [{"filter": when, "body_format_override": body, **changes} for when, body in forms]
