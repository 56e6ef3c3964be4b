-- This thread's requests in flight, and the traffic that it has seen since its last report.

local ledger = {}

-- Envoy does not tell a filter that a caller has hung up. It does let go of the request's handle, which a weak table
-- shows after a collection. That is worth its cost only for a request that has outlived a report.
local COLLECT_MILLISECONDS = 200
local LARGE_BYTES = 2 ^ 20

local flights = {} -- id -> { target, protocol, first, is_traffic, counted_to, is_old }
local handles = setmetatable({}, { __mode = "v" }) -- id -> handle
local load = {} -- replica's label -> requests in flight
local traffic = {} -- MODEL_VERSION -> { target, answered, failed, busy }
local spare_ids = {} -- Used again, so that HTTP/2 need not spell each one out.
local last_id, collected_at, must_collect = 0, 0, false

-- Every request leaves garbage, and every collection walks all the routes in use: let more gather between them.
collectgarbage("setpause", 300)

-- Waits for a request's whole body, and gives it with a copy of its bytes. A large copy is soon collected.
function ledger.take_body(handle)
  local body = handle:body(true)
  local data = body:getBytes(0, body:length())
  must_collect = must_collect or #data > LARGE_BYTES
  return body, data
end

local function now(handle) return handle:timestamp(EnvoyTimestampResolution.MILLISECOND) end

-- The copy that a flight tries at this attempt.
local function attempt(flight, number)
  local target = flight.target
  return target[(flight.first + number - 2) % #target + 1]
end

local function least_loaded(target)
  local offset, best, least = math.random(#target), nil, math.huge
  for step = 1, #target do
    local index = (offset + step) % #target + 1
    local busy = load[target[index].label] or 0
    if busy < least then best, least = index, busy end
  end
  return best
end

local function count_time(flight, time)
  local target = flight.target
  local seen = traffic[target.name]
  if not seen then
    seen = { target = target, answered = 0, failed = 0, busy = 0 }
    traffic[target.name] = seen
  end
  seen.busy, flight.counted_to = seen.busy + math.max(time - flight.counted_to, 0), time
  return seen
end

local function remove(id, flight)
  local label = flight.target[flight.first].label
  load[label] = load[label] > 1 and load[label] - 1 or nil
  flights[id], handles[id], spare_ids[#spare_ids + 1] = nil, nil, id
end

local function new_id()
  last_id = last_id + 1
  return tostring(last_id)
end

-- Gives the request's id, and the addresses to try, in order.
function ledger.open(handle, target, protocol, is_traffic)
  local flight = {
    target = target,
    protocol = protocol,
    first = target[2] and least_loaded(target) or 1,
    is_traffic = is_traffic,
    counted_to = now(handle),
  }
  local copy = target[flight.first]
  load[copy.label] = (load[copy.label] or 0) + 1
  local id = table.remove(spare_ids) or new_id()
  flights[id], handles[id] = flight, handle
  local addresses = copy[protocol.port]
  for number = 2, math.min(ATTEMPTS, #target) do
    addresses = addresses .. "," .. attempt(flight, number)[protocol.port]
  end
  return id, addresses
end

function ledger.flight(id) return flights[id] end

function ledger.close(handle, id, failed)
  local flight = flights[id]
  remove(id, flight)
  if flight.is_traffic then
    local seen = count_time(flight, now(handle))
    seen.answered, seen.failed = seen.answered + 1, seen.failed + (failed and 1 or 0)
  end
end

local function collect_if_useful(time)
  if math.abs(time - collected_at) < COLLECT_MILLISECONDS then return end
  for _, flight in pairs(flights) do must_collect = must_collect or flight.is_old end
  if must_collect then
    collected_at, must_collect = time, false
    collectgarbage()
  end
end

-- Gives the traffic since the last call, and the set of copies in use.
function ledger.take(handle)
  local time, held = now(handle), {}
  collect_if_useful(time)
  for id, flight in pairs(flights) do
    flight.is_old = true
    if flight.is_traffic then count_time(flight, time) end
    if handles[id] then
      for number = 1, math.min(ATTEMPTS, #flight.target) do
        held[flight.target.name .. "@" .. attempt(flight, number).label] = true
      end
    else
      remove(id, flight)
    end
  end
  local seen = traffic
  traffic = {}
  return seen, held
end
