-- The Open Inference Protocol over REST. grpc.lua and openai.lua have the same functions.

local rest = { port = "rest", is_openai = false, not_spoken = ONLY_OPENAI }

local METHODS = { ["/infer"] = "POST", ["/ready"] = "GET", [""] = "GET" }
local ACTIONS = { ["/infer"] = "infer", ["/ready"] = "ready", [""] = "metadata" }
local SERVER_CALLS = {
  ["/v2"] = SERVER_METADATA,
  ["/v2/"] = SERVER_METADATA,
  ["/v2/health/live"] = '{"live":true}',
  ["/v2/health/ready"] = '{"ready":true}',
}

function rest.answer(handle, status, body, challenge)
  handle:respond({ [":status"] = status, ["content-type"] = "application/json", ["www-authenticate"] = challenge }, body)
end

function rest.refuse(handle, refusal, message)
  rest.answer(handle, refusal.http, '{"error":' .. json.quote(message) .. "}", refusal.challenge)
end

function rest.say_ready(handle, _, name) rest.answer(handle, "200", '{"name":"' .. name .. '","ready":true}') end

-- Gives the call, with its `action` and the `name` in it. Any other request is answered here.
function rest.read(handle, headers, path)
  path = path:match("^[^?]*")
  local method = headers:get(":method")
  if SERVER_CALLS[path] and method == "GET" then return rest.answer(handle, "200", SERVER_CALLS[path]) end
  local name, tail = path:match("^/v2/models/([^/]+)(.*)")
  local verb = (tail or ""):match("^/versions/%w[%w._-]*(.*)") or tail
  if not name or METHODS[verb] ~= method then return rest.refuse(handle, NO_SUCH_CALL, ONLY_INFERENCE) end
  return { action = ACTIONS[verb], name = name, tail = tail }
end

function rest.address(headers, call, target) headers:replace(":path", "/v2/models/" .. target.name .. call.tail) end

-- Spaces keep the length, which has been sent already.
function rest.rename(start, target)
  local first, last = start:find('name":"' .. target.name .. '"', 1, true)
  if not first then return nil end
  return last, start:sub(1, first + 6) .. target.model .. '"' .. (" "):rep(#target.name - #target.model)
end
