-- OpenAI's API, in which the JSON body names the model.

local openai = {
  port = "rest",
  is_openai = true,
  not_spoken = "does not speak OpenAI's API: call /v2/models/NAME/infer, or give a GGUF model `requirements: [gguf]`",
}

local IS_INFERENCE = {}
for path in OPENAI_PATHS:gmatch("%S+") do IS_INFERENCE[path] = true end
local ONLY_THESE = "the gateway serves only GET /v1/models, and POST to " .. OPENAI_PATHS:gsub(" ", ", ")

function openai.refuse(handle, refusal, message)
  local kind = refusal.http < "500" and "invalid_request_error" or "server_error"
  local fields = ('"type":"%s","param":null,"code":"%s"'):format(kind, refusal.openai)
  rest.answer(handle, refusal.http, '{"error":{"message":' .. json.quote(message) .. "," .. fields .. "}}", refusal.challenge)
end

-- Clients insist on `created`, which the table does not know.
local function model_object(name) return '{"id":' .. json.quote(name) .. ',"object":"model","created":0,"owned_by":"roost"}' end

local listed_names, listing = nil, nil

local function list_models(handle, headers)
  local names = routes.openai_names(handle, headers)
  if names ~= listed_names then
    local objects = {}
    for name in names:gmatch("%S+") do objects[#objects + 1] = model_object(name) end
    listed_names, listing = names, '{"object":"list","data":[' .. table.concat(objects, ",") .. "]}"
  end
  rest.answer(handle, "200", listing)
end

function openai.describe(handle, name) rest.answer(handle, "200", model_object(name)) end

local function read_inference(handle, path)
  local body, data = ledger.take_body(handle)
  local pieces, name = json.split(data, "model")
  if not pieces then return openai.refuse(handle, MALFORMED, "the body is not one uncompressed JSON object") end
  if not name then return openai.refuse(handle, MALFORMED, 'the body needs a "model", as a string') end
  return { action = "infer", name = name, path = path, pieces = pieces, body = body }
end

function openai.read(handle, headers, path)
  path = path:match("^[^?]*")
  local method, name = headers:get(":method"), path:match("^/v1/models/(.+)")
  if method == "POST" and IS_INFERENCE[path] then return read_inference(handle, path) end
  if method == "GET" and path == "/v1/models" then return list_models(handle, headers) end
  if method == "GET" and name then return { action = "describe", name = name } end
  return openai.refuse(handle, NO_SUCH_CALL, ONLY_THESE)
end

function openai.address(headers, call, target, handle)
  headers:replace(":path", call.path) -- With no query, in which llama.cpp takes an order to load.
  -- The server must read the bytes that were read here, in the same way: as a form, they could name another model.
  headers:replace("content-type", "application/json")
  headers:remove("content-encoding")
  headers:remove("accept-encoding") -- So that the reply can be renamed.
  headers:remove("authorization") -- Clients always send a key, and by default it is their user's key for OpenAI.
  headers:remove("origin") -- llama.cpp allows whichever it is told, so any web page could read its replies.
  local body = call.body or handle:body() -- Envoy takes it back whenever the filter waits.
  body:setBytes(table.concat(call.pieces, '"' .. target.name .. '"'))
end

-- The length of the longest end of `text` with which `whole` begins, short of all of it.
local function overlap(text, whole)
  for length = math.min(#text, #whole - 1), 1, -1 do
    if byte(text, -1) == byte(whole, length) and text:sub(-length) == whole:sub(1, length) then return length end
  end
  return 0
end

-- A plain search is many times faster than gsub, and embeddings run to megabytes.
local function replace(text, old, new)
  local pieces, from = {}, 1
  while true do
    local first, last = text:find(old, from, true)
    if not first then break end
    pieces[#pieces + 1], from = text:sub(from, first - 1), last + 1
  end
  pieces[#pieces + 1] = text:sub(from)
  return table.concat(pieces, new)
end

-- Every event of a stream has the name. Only a chunk that ends partway through it has those bytes held back, which
-- the end of an event or of a reply never is. Spaces keep the length, which may have been sent already.
function openai.relay(handle, target, status)
  local old = '"model":"' .. target.name .. '"'
  local new = '"model":"' .. target.model .. '"' .. (" "):rep(#target.name - #target.model)
  local held = ""
  for chunk in handle:bodyChunks() do
    if status == "200" then
      local text = replace(held .. chunk:getBytes(0, chunk:length()), old, new)
      local ready = #text - overlap(text, old)
      chunk:setBytes(text:sub(1, ready))
      held = text:sub(ready + 1)
    end
  end
end
