"""Envoy's own errors, with the model's name and in the form that each protocol's clients read."""

from roost_common.envoy.parts import Json, extension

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
        for mapper in _mappers(_handshake_says(sign), f"is not serving: {cause}", [])
    ]
    mappers += _mappers(
        _flagged("UC", "UR", "UPE"), "did not answer: its replica broke off, and may have run the request", []
    )
    mappers += _mappers(_flagged("UH", "UF"), "is not serving: none of its replicas could be reached", marks)
    return {"mappers": mappers}


def _flagged(*flags: str) -> Json:
    return {"response_flag_filter": {"flags": flags}}


def _handshake_says(sign: str) -> Json:
    expression = f"upstream.transport_failure_reason.contains('{sign}')"
    kind = "access_loggers.filters.cel.v3.ExpressionFilter"
    return {"extension_filter": extension("envoy.access_loggers.extension_filters.cel", kind, expression=expression)}


def _mappers(failed: Json, problem: str, headers: list[Json]) -> list[Json]:
    message = f"model '%REQ(seldon-model)%' {problem}"
    is_grpc = {"header_filter": {"header": {"name": ":path", "string_match": {"prefix": "/inference."}}}}
    forms = (
        ({"and_filter": {"filters": [failed, is_grpc]}}, {"text_format_source": {"inline_string": message}}),
        (failed, {"json_format": {"error": message}}),
    )
    return [
        {"filter": when, "status_code": 503, "body_format_override": body, "headers_to_add": headers}
        for when, body in forms
    ]
