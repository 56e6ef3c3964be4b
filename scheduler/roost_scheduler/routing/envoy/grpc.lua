-- The Open Inference Protocol over gRPC. Field 1 of each request and reply is the model's name.

local grpc = { name = "grpc", PREFIX = "/inference.GRPCInferenceService/" }

local ACTIONS = { ModelInfer = "infer", ModelReady = "ready", ModelMetadata = "metadata" }
local SERVER_CALLS = { ServerLive = "/desk/yes", ServerReady = "/desk/yes", ServerMetadata = "/desk/metadata" }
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
  local method = path:sub(1, #grpc.PREFIX) == grpc.PREFIX and path:sub(#grpc.PREFIX + 1)
  if SERVER_CALLS[method] then return ask_desk(handle, headers, SERVER_CALLS[method]) end
  if not ACTIONS[method] then return grpc.refuse(handle, NO_SUCH_CALL, ONLY_INFERENCE) end
  local body = handle:body(true)
  local data = body:getBytes(0, body:length())
  if data ~= "" and data:byte(1) ~= 0 then
    return grpc.refuse(handle, NO_SUCH_CALL, "the gateway cannot read a compressed gRPC request: turn compression off")
  end
  local name, pieces = take_name(data)
  if not name then return grpc.refuse(handle, MALFORMED, "the request is not one well-formed gRPC message") end
  return { action = ACTIONS[method], name = name, others = pieces[2] and table.concat(pieces) or pieces[1] }
end

function grpc.address(_, call, target, handle)
  local name = wire.bytes(1, target.name)
  handle:body():setBytes(wire.frame_header(#name + #call.others) .. name .. call.others)
end

function grpc.rename(start, target)
  local old = wire.bytes(1, target.name)
  local length = wire.FRAME_HEADER + #old
  if start:byte(1) ~= 0 or start:sub(wire.FRAME_HEADER + 1, length) ~= old then return nil end
  local new = wire.bytes(1, target.model)
  return length, wire.frame_header(wire.frame_length(start) - #old + #new) .. new
end
