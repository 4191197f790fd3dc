-- State, by scope. Each scope's hash keeps its size in bytes under P.STATE_SIZE, a name that no key can have.

local function state_key(run, name)
  local prefix = name:match('^(%l+):')
  local scope = prefix == 'app' and 'a' .. run.flow or prefix == 'temp' and 'r' .. run.key or prefix == 'user' and run.user
  return K.state .. (scope or run.session)
end

-- The set of those that a run can see.
local function state_keys(run)
  local keys = {}
  for _, name in ipairs({'', 'user:', 'app:', 'temp:'}) do keys[state_key(run, name)] = true end
  return keys
end

-- Add a scope's names and values to a list.
local function add_state(key, out)
  local flat = call('HGETALL', key)
  for n = 1, #flat, 2 do
    if flat[n] ~= P.STATE_SIZE then out[#out + 1], out[#out + 2] = flat[n], flat[n + 1] end
  end
  return out
end

local function state_size(key)
  local size = tonumber(call('HGET', key, P.STATE_SIZE))
  if size then return size end
  size = 0
  for _, text in ipairs(add_state(key, {})) do size = size + #text end
  return size
end

-- An empty value deletes the key.
local function write_key(key, name, value)
  local before = call('HSTRLEN', key, name)
  local size = math.max(state_size(key) - (before > 0 and #name + before or 0), 0)
  if value ~= '' then return call('HSET', key, name, value, P.STATE_SIZE, size + #name + #value) end
  call('HSET', key, P.STATE_SIZE, size)
  call('HDEL', key, name)
  if call('HLEN', key) == 1 then call('HDEL', key, P.STATE_SIZE) end
end

local function write_state(run, writes)
  for name, value in pairs(writes or {}) do
    write_key(state_key(run, name), name, value)
    if name:byte() == 0 or name:byte(6) == 0 then run.artifacts = true end
  end
end

-- The beginning of a value, if that is as the caller describes it.
local function head_of(value, head)
  local text = value:sub(1, head.bytes)
  return redis.sha1hex(text) == head.sha1 and text or nil
end
