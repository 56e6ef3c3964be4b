"""Names that Envoy's bootstrap, its Lua filter and the scheduler must agree on."""

SHARDS = 256  # A change sends one shard, not the table.
LISTING_SHARD = SHARDS  # One more, whose lines are only the names that OpenAI's calls can reach.
ALL_SHARDS = SHARDS + 1
ATTEMPTS = 3  # How many copies a request may try to reach.

REST_CLUSTER = "rest"
GRPC_CLUSTER = "grpc"
DESK_CLUSTER = "desk"
MIRROR_CLUSTER = "mirror"
LUA_FILTER = "roost"

GATEWAY_HEADER = "roost-gateway"
SHARD_HEADER = "x-roost-shard"
HOSTS_HEADER = "x-roost-hosts"
FLIGHT_HEADER = "x-roost-flight"
ROUTE_HEADER = "x-seldon-route"
MIRROR_HEADER = "x-roost-mirror"
