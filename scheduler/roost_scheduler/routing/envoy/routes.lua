-- The table, as this thread has read it. routing/lines.py gives the form of a line.

local routes = {}

local shards = {} -- number -> { edition, lines, checked, routes: name -> route }
local generation = 0

local CRC_TABLE = {}
for index = 0, 255 do
  local value = index
  for _ = 1, 8 do value = bit.bxor(bit.rshift(value, 1), bit.band(value, 1) == 1 and 0xedb88320 or 0) end
  CRC_TABLE[index] = value
end

local SHARD_NAMES = {}
for number = 0, SHARDS - 1 do SHARD_NAMES[number] = tostring(number) end

local function shard_of(name)
  local crc = -1
  for position = 1, #name do
    crc = bit.bxor(CRC_TABLE[bit.band(bit.bxor(crc, name:byte(position)), 255)], bit.rshift(crc, 8))
  end
  return SHARD_NAMES[bit.bnot(crc) % SHARDS]
end

local function parse_targets(text)
  local targets = {}
  for model, version, weight, api, copies in text:gmatch("([^;/]+)/(%d+)/(%d+)/(%a*)/([^;]*)") do
    local target = { model = model, version = tonumber(version), weight = tonumber(weight) }
    target.name, target.asleep = model .. "_" .. version, copies == "asleep"
    target.is_openai = api == "openai"
    target.has_seldon = copies:find("seldon+", 1, true)
    target.pin = ":" .. target.name .. ":"
    target.name_field, target.model_field = wire.bytes(1, target.name), wire.bytes(1, model)
    for label, rest, grpc in copies:gmatch("(%x+)=([^=]+)=([^,]+)") do
      target[#target + 1] = { label = label, rest = rest, grpc = grpc }
      target.has_fronts = target.has_fronts or rest == grpc -- Only a front has one port for both.
    end
    targets[#targets + 1] = target
    if target.is_openai ~= targets[1].is_openai then targets.is_mixed = true end
  end
  return targets
end

function routes.parse(text, at)
  local targets, percent, mirror = text:match("^%S+ (%S*) (%d+) (%S*)", at)
  return {
    targets = parse_targets(targets),
    serves = targets:find("=") and not targets:find("/asleep"),
    percent = tonumber(percent),
    mirror = mirror ~= "" and parse_targets(mirror),
  }
end

-- Points the request at a shard. Envoy then matches its path against that shard's routes.
local function enter(handle, headers, number)
  headers:replace(SHARD_HEADER, number)
  handle:clearRouteCache()
  return number
end

function routes.enter(handle, headers, name) return enter(handle, headers, shard_of(name)) end

-- The shard that the request is pointed at, as it is now.
local function read_shard(handle, number)
  local shard, edition = shards[number], handle:metadata():get("edition")
  if not shard or shard.edition ~= edition then
    shard = { edition = edition, lines = handle:virtualHost():metadata():get("lines"), routes = {} }
    shards[number] = shard
  end
  shard.checked = generation
  return shard
end

-- No change counts as made before a roll call, so a route that serves need be checked only once after each.
function routes.doubt() generation = generation + 1 end

function routes.find(handle, headers, name)
  local number = routes.enter(handle, headers, name)
  local shard = shards[number]
  local known = shard and shard.checked == generation and shard.routes[name]
  if known and known.serves then return known end
  shard = read_shard(handle, number)
  local route = shard.routes[name]
  if route then return route end
  local at = shard.lines:find("\n" .. name .. " ", 1, true)
  if not at then return nil end
  route = routes.parse(shard.lines, at + 1)
  shard.routes[name] = route
  return route
end

-- The names that OpenAI's calls can reach, in order, one on each line.
function routes.openai_names(handle, headers)
  return read_shard(handle, enter(handle, headers, tostring(LISTING_SHARD))).lines
end

local function by_weight(targets, suits)
  local chosen, total = nil, 0
  for _, target in ipairs(targets) do
    if not suits or suits(target) then
      total = total + target.weight
      if math.random() * total < target.weight then chosen = target end
    end
  end
  return chosen
end

local function is_awake(target) return not target.asleep end

-- Those that speak this protocol, if any do.
local function speakers(targets, protocol)
  local found = {}
  for _, target in ipairs(targets) do
    if target.is_openai == protocol.is_openai then found[#found + 1] = target end
  end
  return found[1] and found or targets
end

-- A pin is what a reply carried, such as `:iris_3:`. It can only narrow the choice among these targets.
function routes.choose(targets, protocol, pin, prefer_awake)
  if #targets < 2 then return targets[1] end
  if targets.is_mixed then targets = speakers(targets, protocol) end
  local model, version = (pin or ""):match("^:?([%w-]+)_(%d+):?$")
  return model and (
    by_weight(targets, function(target) return target.model == model and target.version == tonumber(version) end)
    or by_weight(targets, function(target) return target.model == model end)
  ) or prefer_awake and by_weight(targets, is_awake) or by_weight(targets)
end
