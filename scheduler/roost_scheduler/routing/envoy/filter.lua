-- What happens to each request and each reply. A request's path, name and destination are always written here, from
-- the table: nothing that a caller sends is passed on in their place.

local SERVER_FAULTS = { ["2"] = true, ["4"] = true, ["12"] = true, ["13"] = true, ["14"] = true, ["15"] = true }
local NEVER_RAN = "connect-failure,refused-stream,reset-before-request"
local NAME_WITHIN_BYTES = 512

local function protocol_of(headers, path)
  local content_type = headers:get("content-type")
  local is_grpc = content_type == "application/grpc" or content_type and content_type:find("^application/grpc%+")
  return is_grpc and grpc or path:sub(1, #OPENAI_PREFIX) == OPENAI_PREFIX and openai or rest
end

local function came_through(handle, socket) return handle:streamInfo():downstreamDirectLocalAddress() == socket end

local function described(name)
  local experiment = name:match("^(.*)%.experiment$")
  return experiment and "experiment " .. quoted(experiment) or "model " .. quoted(name)
end

-- A sleeping experiment may wake to candidates that sleep too.
local function awaken(handle, protocol, target, pin)
  for _ = 1, 2 do
    local route, reason = scheduler.wake(handle, target.model)
    if not route then return nil, reason end
    target = routes.choose(route.targets, protocol, pin)
    if not (target and target.asleep) then return target end
  end
end

local function allow_retries(headers, target)
  if not target.has_fronts then return headers:replace("x-envoy-retry-on", NEVER_RAN) end
  headers:replace("x-envoy-retry-on", NEVER_RAN .. ",retriable-headers")
  headers:replace("x-envoy-retriable-header-names", UNREACHED_HEADER)
end

local function forward(handle, headers, protocol, call, target)
  local id, addresses = ledger.open(handle, target, protocol, call.action == "infer")
  headers:replace(FLIGHT_HEADER, id)
  headers:replace(HOSTS_HEADER, addresses)
  if target.has_seldon then headers:replace("seldon-internal-model", target.name) end
  if target[2] then allow_retries(headers, target) end
  protocol.address(headers, call, target, handle)
end

local function serve(handle, headers, protocol, call, is_mirrored)
  local name = headers:get("seldon-model") or call.name
  local route = not name:find("[^%w.-]") and routes.find(handle, headers, name)
  if not route then return protocol.refuse(handle, NO_SUCH_MODEL, described(name) .. " was not found") end
  headers:replace("seldon-model", name)

  -- Each call into Envoy costs about a microsecond, and a pin matters only where there may be a choice.
  local has_choice = is_mirrored or route.targets[2] or not route.serves
  local pin, is_probe = has_choice and headers:get(ROUTE_HEADER) or nil, call.action ~= "infer"
  local targets = is_mirrored and (route.mirror or {}) or route.targets
  local target, reason = routes.choose(targets, protocol, pin, is_probe), nil
  if target and target.is_openai ~= protocol.is_openai then
    return protocol.refuse(handle, OTHER_API, described(name) .. " " .. protocol.not_spoken)
  end
  if target and call.action == "describe" then return protocol.describe(handle, name) end
  if target and target.asleep then
    if call.action == "ready" then return protocol.say_ready(handle, headers, name) end
    if is_probe then
      return protocol.refuse(handle, NOT_SERVING, described(name) .. " is asleep, and only an inference wakes it")
    end
    target, reason = awaken(handle, protocol, target, pin)
    headers, call.body = handle:headers(), nil
  end
  if not (target and target[1]) then
    local why = target and ": its replicas' hosts have no address" or reason and ": " .. reason or ""
    return protocol.refuse(handle, NOT_SERVING, described(name) .. " is not serving" .. why)
  end

  -- A mirrored request is never mirrored again, so mirrors cannot loop.
  if route.mirror and not (is_mirrored or is_probe) and math.random(100) <= route.percent then
    headers:replace(MIRROR_HEADER, MIRROR_CLUSTER)
  end
  forward(handle, headers, protocol, call, target)
end

local function on_request(handle, headers, protocol, path)
  headers:remove(FLIGHT_HEADER)
  local is_mirrored = headers:get(MIRROR_HEADER)
  if is_mirrored then
    is_mirrored = came_through(handle, MIRROR_SOCKET)
    headers:remove(MIRROR_HEADER)
  end
  local thread = path:match("^/thread/(%d+)$")
  if thread and came_through(handle, THREADS_SOCKET) then return scheduler.attend(handle, tonumber(thread)) end
  local objection = callers.are_checked and not is_mirrored and callers.objection(handle, headers, path)
  if objection then return protocol.refuse(handle, UNKNOWN_CALLER, objection) end
  local call = protocol.read(handle, headers, path)
  -- Envoy takes the headers back whenever the filter waits, as it does for a body.
  if call then serve(handle, call.body and handle:headers() or headers, protocol, call, is_mirrored) end
end

function envoy_on_request(handle)
  local headers = handle:headers()
  local path = headers:get(":path") or ""
  local protocol = protocol_of(headers, path)
  -- After an error in a filter, Envoy would pass the request on as it came.
  local succeeded, problem = pcall(on_request, handle, headers, protocol, path)
  if not succeeded then
    handle:logErr(tostring(problem))
    protocol.refuse(handle, FAULT, "the gateway failed; its log says why")
  end
end

-- Servers answer with MODEL_VERSION. Callers know the model by its own name.
local function rename(chunk, protocol, target)
  local length = chunk:length()
  local start = chunk:getBytes(0, math.min(length, NAME_WITHIN_BYTES))
  local replaced, new = protocol.rename(start, target)
  if not replaced then return end
  chunk:setBytes(new .. (#start == length and start:sub(replaced + 1) or chunk:getBytes(replaced, length - replaced)))
end

local function relay(handle, protocol, target)
  local is_first = true
  for chunk in handle:bodyChunks() do
    if is_first then rename(chunk, protocol, target) end
    is_first = false
  end
end

function envoy_on_response(handle)
  local headers = handle:headers()
  local id = headers:get(ROUTE_HEADER)
  local flight = ledger.flight(id)
  if not flight then return end
  local target, protocol = flight.target, flight.protocol
  headers:replace(ROUTE_HEADER, target.pin)
  if protocol == grpc then headers:remove("content-length") end -- Renaming makes the message shorter.
  local status, code = headers:get(":status"), protocol == grpc and headers:get("grpc-status")
  if protocol == openai then openai.relay(handle, target, status) else relay(handle, protocol, target) end
  local trailers = protocol == grpc and handle:trailers()
  ledger.close(handle, id, status >= "500" or SERVER_FAULTS[trailers and trailers:get("grpc-status") or code])
end
