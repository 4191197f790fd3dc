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

-- At most 1,000 names. A value that is empty or missing deletes its key. Gives how many went, if any were to.
local function write_keys(key, names, values)
  local size, flat, gone = state_size(key), {}, {}
  for n, before in ipairs(call('HMGET', key, unpack(names))) do
    local name, value = names[n], values[names[n]] or ''
    if before then size = size - #name - #before end
    if value == '' then
      gone[#gone + 1] = name
    else
      size, flat[#flat + 1], flat[#flat + 2] = size + #name + #value, name, value
    end
  end
  call('HSET', key, P.STATE_SIZE, math.max(size, 0), unpack(flat))
  local deleted = gone[1] and call('HDEL', key, unpack(gone))
  if deleted and call('HLEN', key) == 1 then call('HDEL', key, P.STATE_SIZE) end
  return deleted
end

local function write_state(run, writes)
  if not writes then return end
  local by_key = {}
  for name in pairs(writes) do
    local key = state_key(run, name)
    local names = by_key[key] or {}
    names[#names + 1], by_key[key] = name, names
    if #names == 1000 then
      write_keys(key, names, writes)
      by_key[key] = nil
    end
    if name:byte() == 0 or name:byte(6) == 0 then run.artifacts = true end
  end
  for key, names in pairs(by_key) do write_keys(key, names, writes) end
end

-- The beginning of a value, if that is as the caller describes it.
local function head_of(value, head)
  local text = value:sub(1, head.bytes)
  return redis.sha1hex(text) == head.sha1 and text or nil
end
