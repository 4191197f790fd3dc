"""Everything that is kept in Redis. Each change is one Lua script; `keys` is the map of the data."""
