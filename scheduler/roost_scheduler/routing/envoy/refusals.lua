-- Why the gateway answers a request itself, as an HTTP status and a gRPC code.

local MALFORMED = { http = "400", grpc = "3" }
local UNKNOWN_CALLER = { http = "401", grpc = "16", challenge = "Bearer" }
local NO_SUCH_MODEL = { http = "404", grpc = "5" }
local NO_SUCH_CALL = { http = "404", grpc = "12" }
local FAULT = { http = "500", grpc = "13" }
local NOT_SERVING = { http = "503", grpc = "14" }

local ONLY_INFERENCE = "the gateway serves only infer, model metadata, model ready, server metadata and health"

-- Anything that a caller sent, made fit to be quoted back.
local function quoted(name) return "'" .. name:sub(1, 160):gsub("[^%w._-]", "?") .. "'" end
