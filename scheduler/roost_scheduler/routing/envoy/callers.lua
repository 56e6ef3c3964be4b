-- Who may call. Health is open to all, as a load balancer's probe has neither a key nor a certificate.

local callers = { are_checked = KEY_FILE ~= "" or NEED_CERTIFICATE }

local READ_AGAIN_MILLISECONDS = 1000
local HEALTH = {
  ["/v2/health/live"] = true,
  ["/v2/health/ready"] = true,
  ["/inference.GRPCInferenceService/ServerLive"] = true,
  ["/inference.GRPCInferenceService/ServerReady"] = true,
}

local keys, read_at = {}, 0

-- The keys stay out of Envoy's configuration, and change with no restart. A file that cannot be opened admits nobody.
local function read_keys(handle)
  local time = handle:timestamp(EnvoyTimestampResolution.MILLISECOND)
  if math.abs(time - read_at) < READ_AGAIN_MILLISECONDS then return end
  keys, read_at = {}, time
  local file, problem = io.open(KEY_FILE)
  if not file then return handle:logErr("cannot read the keys in " .. problem) end
  for line in file:lines() do
    local key = line:match("^%s*([^#%s]%S*)%s*$")
    if key then keys[key] = true end
  end
  file:close()
end

-- Why the request is refused, or nil. Takes its key away.
function callers.objection(handle, headers, path)
  if HEALTH[path] then return nil end
  -- A certificate that was presented and is not trusted has ended the handshake.
  if NEED_CERTIFICATE and not handle:streamInfo():downstreamSslConnection():peerCertificatePresented() then
    return "the gateway needs a client certificate"
  end
  if KEY_FILE == "" then return nil end
  local scheme, key = (headers:get("authorization") or ""):match("^(%a+) +(%S+)$")
  headers:remove("authorization")
  if not scheme or scheme:lower() ~= "bearer" then return "the gateway needs a key: send 'authorization: Bearer KEY'" end
  read_keys(handle)
  if not keys[key] then return "the gateway refused the key" end
end
