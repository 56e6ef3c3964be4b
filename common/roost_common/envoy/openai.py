"""What the gateway and the fronts know of OpenAI's API."""

PREFIX = "/v1/"
# Each is a POST that only runs the model named in its JSON body.
INFERENCE_PATHS = (
    "/v1/chat/completions",
    "/v1/completions",
    "/v1/embeddings",
    "/v1/responses",
    "/v1/rerank",
    "/v1/reranking",
)
