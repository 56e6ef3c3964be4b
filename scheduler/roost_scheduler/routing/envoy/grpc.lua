-- The Open Inference Protocol over gRPC. Field 1 of each request and reply is the model's name.

local grpc = { port = "grpc", is_openai = false, not_spoken = ONLY_OPENAI }

local SERVICE = "/inference.GRPCInferenceService/"
local ACTIONS = {
  [SERVICE .. "ModelInfer"] = "infer",
  [SERVICE .. "ModelReady"] = "ready",
  [SERVICE .. "ModelMetadata"] = "metadata",
}
local SERVER_CALLS = {
  [SERVICE .. "ServerLive"] = "/desk/yes",
  [SERVICE .. "ServerReady"] = "/desk/yes",
  [SERVICE .. "ServerMetadata"] = "/desk/metadata",
}
local MOST_FIELDS = 100000

function grpc.refuse(handle, refusal, message)
  handle:respond({ [":status"] = refusal.http, ["grpc-status"] = refusal.grpc }, message)
end

-- A filter cannot send a gRPC message, for lack of trailers. The desk can.
local function ask_desk(handle, headers, path)
  headers:replace(":path", path)
  routes.enter(handle, headers, "")
end

function grpc.say_ready(handle, headers) ask_desk(handle, headers, "/desk/yes") end

-- The name, and the message without it. Every field is walked, so that no second name can hide in a malformed one.
local function take_name(data)
  if wire.frame_length(data) ~= #data - wire.FRAME_HEADER then return nil end
  local name, pieces, at = "", {}, wire.FRAME_HEADER + 1
  local kept_from = at
  for _ = 0, MOST_FIELDS do
    if at > #data then
      pieces[#pieces + 1] = data:sub(kept_from)
      return name, pieces
    end
    local field, after, start = wire.field(data, at)
    if not field then return nil end
    if field == 1 then
      if at > kept_from then pieces[#pieces + 1] = data:sub(kept_from, at - 1) end
      name, kept_from = start and data:sub(start, after - 1) or name, after
    end
    at = after
  end
end

function grpc.read(handle, headers, path)
  if SERVER_CALLS[path] then return ask_desk(handle, headers, SERVER_CALLS[path]) end
  if not ACTIONS[path] then return grpc.refuse(handle, NO_SUCH_CALL, ONLY_INFERENCE) end
  local body, data = ledger.take_body(handle)
  if data ~= "" and data:byte(1) ~= 0 then
    return grpc.refuse(handle, NO_SUCH_CALL, "the gateway cannot read a compressed gRPC request: turn compression off")
  end
  local name, pieces = take_name(data)
  if not name then return grpc.refuse(handle, MALFORMED, "the request is not one well-formed gRPC message") end
  local others = pieces[2] and table.concat(pieces) or pieces[1]
  return { action = ACTIONS[path], name = name, others = others, body = body }
end

function grpc.address(_, call, target, handle)
  local name = target.name_field
  local body = call.body or handle:body() -- Envoy takes it back whenever the filter waits.
  body:setBytes(wire.frame_header(#name + #call.others) .. name .. call.others)
end

function grpc.rename(start, target)
  local old, new = target.name_field, target.model_field
  local length = wire.FRAME_HEADER + #old
  if start:byte(1) ~= 0 or start:sub(wire.FRAME_HEADER + 1, length) ~= old then return nil end
  return length, wire.frame_header(wire.frame_length(start) - #old + #new) .. new
end
