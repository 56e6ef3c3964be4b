-- Just enough of protobuf and of gRPC's framing.

local wire = {}

local byte, char, floor = string.byte, string.char, math.floor
local VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5
wire.FRAME_HEADER = 5

local function varint(number)
  if number < 128 then return char(number) end
  return char(number % 128 + 128) .. varint(floor(number / 128))
end

-- The number at `at` and the position after it, or nil.
local function read_varint(data, at)
  local number, scale = 0, 1
  for position = at, math.min(at + 9, #data) do
    local part = byte(data, position)
    number = number + part % 128 * scale
    if part < 128 then return number, position + 1 end
    scale = scale * 128
  end
end

function wire.number(field, number) return char(field * 8 + VARINT) .. varint(number) end

function wire.bytes(field, text) return char(field * 8 + BYTES) .. varint(#text) .. text end

function wire.frame_header(length)
  return char(0, floor(length / 2 ^ 24), floor(length / 2 ^ 16) % 256, floor(length / 2 ^ 8) % 256, length % 256)
end

function wire.frame_length(data)
  local a, b, c, d = byte(data, 2, 5)
  return d and ((a * 256 + b) * 256 + c) * 256 + d
end

-- Reads the field at `at`. Gives its number, the position after it, and then where its bytes begin or else its value.
-- Gives nil for a field that is cut short or malformed.
function wire.field(data, at)
  local tag, position = read_varint(data, at)
  if not tag or tag >= 2 ^ 32 then return nil end
  local kind, value, start = tag % 8, nil, nil
  if kind == VARINT then
    value, position = read_varint(data, position)
  elseif kind == BYTES then
    value, start = read_varint(data, position)
    position = value and start + value
  else
    position = kind == FIXED64 and position + 8 or kind == FIXED32 and position + 4
  end
  if not position or position > #data + 1 then return nil end
  return floor(tag / 8), position, start, value
end

-- The number and the value of the first field of a framed message.
function wire.first_field(data)
  local field, after, start, value = wire.field(data, wire.FRAME_HEADER + 1)
  return field, start and data:sub(start, after - 1) or value
end
