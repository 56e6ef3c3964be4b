-- Just enough of JSON to quote a string, and to find a member of an object in one pass.
--
-- Nested values are skipped, not checked. What is not JSON may get through, and the server then refuses it.

local json = {}

local QUOTE, BACKSLASH, COLON, COMMA, SLASH, OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = byte('"\\:,/{}[]', 1, -1)
local MOST_REPEATS = 16 -- Of one key. Each is rewritten, so very many would make a small body huge.
local LONGEST_ESCAPE = #"\\u0000"

function json.quote(text)
  return '"' .. text:gsub('[%c"\\]', function(character) return ("\\u%04x"):format(byte(character)) end) .. '"'
end

-- What the string from `first` to `last` says. Only the escapes that a key or a model's name could need are undone.
function json.unquote(data, first, last)
  local text = data:sub(first + 1, last - 1)
  if not text:find("\\", 1, true) then return text end
  return (text:gsub("\\u00(%x%x)", function(code) return char(tonumber(code, 16)) end))
end

-- The first byte from `at` on that is not white space, and its position.
local function next_token(data, at)
  local token = byte(data, at)
  while token == 32 or token == 10 or token == 13 or token == 9 do
    at = at + 1
    token = byte(data, at)
  end
  return token, at
end

-- The position of the quote that closes the string which opens at `at`, or nil.
local function string_end(data, at)
  while true do
    at = data:find('"', at + 1, true)
    if not at then return nil end
    local before = at - 1
    while byte(data, before) == BACKSLASH do before = before - 1 end
    if (at - before) % 2 == 1 then return at end
  end
end

-- The position of the comma or brace that follows the value at `at`, or nil.
local function value_end(data, at)
  local depth = 0
  while at and at <= #data do
    local token = byte(data, at)
    if token == QUOTE then
      at = string_end(data, at)
    elseif token == OPEN_OBJECT or token == OPEN_ARRAY then
      depth = depth + 1
    elseif token == SLASH then
      return nil -- A server that allows comments would see other strings and brackets than these.
    elseif depth == 0 and (token == COMMA or token == CLOSE_OBJECT or token == CLOSE_ARRAY) then
      return at
    elseif token == CLOSE_OBJECT or token == CLOSE_ARRAY then
      depth = depth - 1
    end
    at = at and at + 1
  end
end

local function is_key(data, first, last, key)
  return last - first - 1 <= LONGEST_ESCAPE * #key and json.unquote(data, first, last) == key
end

-- The text of an object, cut into the pieces around each value of `key`, and then the last of those values, if it is a
-- string. Gives nil for what is not one object.
function json.split(data, key)
  local token, at = next_token(data, 1)
  if token ~= OPEN_OBJECT then return nil end
  local pieces, kept_from, text = {}, 1, nil
  if next_token(data, at + 1) == CLOSE_OBJECT then token, at = next_token(data, at + 1) end
  while token ~= CLOSE_OBJECT do
    local opening, key_first = next_token(data, at + 1)
    local key_last = opening == QUOTE and string_end(data, key_first)
    if not key_last then return nil end
    token, at = next_token(data, key_last + 1)
    if token ~= COLON then return nil end
    local kind, first = next_token(data, at + 1)
    at = value_end(data, first)
    token = at and byte(data, at)
    if token ~= COMMA and token ~= CLOSE_OBJECT then return nil end
    if is_key(data, key_first, key_last, key) then
      if #pieces == MOST_REPEATS then return nil end
      pieces[#pieces + 1], kept_from = data:sub(kept_from, first - 1), at
      text = kind == QUOTE and json.unquote(data, first, string_end(data, first)) or nil
    end
  end
  if next_token(data, at + 1) then return nil end
  pieces[#pieces + 1] = data:sub(kept_from)
  return pieces, text
end
