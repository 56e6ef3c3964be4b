-- Calls to the scheduler: see gateway.proto.
--
-- Each of Envoy's threads has a Lua state of its own, and Lua runs only inside a request. So each thread gets
-- one request that never ends, in which it attends the scheduler's roll calls. A health check makes the first, and each
-- makes the next. Envoy hands a new connection to the thread with the fewest, so the first of these to land on a
-- thread that is attending already shows that all are, and how many there are.

local scheduler = {}

local ATTEND_MILLISECONDS, WAKE_MILLISECONDS = 5000, 70000

local thread, threads = nil, 0

-- The number and the value of the reply's first field, or nil if the call failed.
local function call(handle, cluster, method, message, milliseconds)
  local headers, body = handle:httpCall(cluster, {
    [":method"] = "POST",
    [":authority"] = "scheduler",
    [":path"] = "/roost.v1.Gateways/" .. method,
    ["content-type"] = "application/grpc",
    ["te"] = "trailers",
    ["authorization"] = AUTHORIZATION ~= "" and AUTHORIZATION or nil, -- With none, its certificate speaks for it.
    [GATEWAY_HEADER] = GATEWAY_NAME,
  }, wire.frame_header(#message) .. message, milliseconds)
  if headers[":status"] == "200" and body then return wire.first_field(body) end
end

local function get(handle, cluster, path, in_background)
  local headers = { [":method"] = "GET", [":authority"] = cluster, [":path"] = path }
  handle:httpCall(cluster, headers, nil, 0, in_background)
end

local function report(handle, roll_call)
  local parts = { wire.number(1, roll_call), wire.number(2, thread), wire.number(3, threads) }
  local traffic, held = ledger.take(handle)
  for _, seen in pairs(traffic) do
    parts[#parts + 1] = wire.bytes(4, wire.bytes(1, seen.target.model) .. wire.number(2, seen.target.version)
      .. wire.number(3, seen.answered) .. wire.number(4, seen.failed) .. wire.number(5, seen.busy))
  end
  for copy in pairs(held) do parts[#parts + 1] = wire.bytes(5, copy) end
  return table.concat(parts)
end

function scheduler.attend(handle, number)
  if thread then
    threads = number
    return handle:respond({ [":status"] = "200" })
  end
  thread = number
  math.randomseed(handle:timestamp(EnvoyTimestampResolution.MILLISECOND) + number)
  get(handle, "threads", "/thread/" .. number + 1, true)
  local roll_call = 0
  while true do
    local _, next_call = call(handle, "scheduler", "Attend", report(handle, roll_call), ATTEND_MILLISECONDS)
    if not next_call then get(handle, DESK_CLUSTER, "/pause", false) end
    roll_call = next_call or 0
    routes.doubt()
  end
end

-- The route of a model that was asleep, or nil and the reason.
function scheduler.wake(handle, name)
  local field, text = call(handle, "waker", "Wake", wire.bytes(1, name), WAKE_MILLISECONDS)
  if field == 1 then return routes.parse(text, 1) end
  return nil, text or "the scheduler cannot be reached"
end
