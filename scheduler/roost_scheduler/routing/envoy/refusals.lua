-- Why the gateway answers a request itself, as an HTTP status, a gRPC code and an OpenAI code.

local MALFORMED = { http = "400", grpc = "3", openai = "invalid_request" }
local OTHER_API = { http = "400", grpc = "3", openai = "model_not_supported" }
local UNKNOWN_CALLER = { http = "401", grpc = "16", openai = "invalid_api_key", challenge = "Bearer" }
local NO_SUCH_MODEL = { http = "404", grpc = "5", openai = "model_not_found" }
local NO_SUCH_CALL = { http = "404", grpc = "12", openai = "unknown_url" }
local FAULT = { http = "500", grpc = "13", openai = "internal_error" }
local NOT_SERVING = { http = "503", grpc = "14", openai = "model_unavailable" }

local ONLY_INFERENCE = "the gateway serves only infer, model metadata, model ready, server metadata and health"
local ONLY_OPENAI = "speaks only OpenAI's API: call it at /v1/chat/completions, /v1/completions or /v1/embeddings"

-- Anything that a caller sent, made fit to be quoted back.
local function quoted(name) return "'" .. name:sub(1, 160):gsub("[^%w._-]", "?") .. "'" end
