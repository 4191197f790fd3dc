-- Prepended to every script, after the table K of key names.
-- ARGV[1] holds the named arguments as JSON. A large value comes as a further ARGV, named by its index.
-- Users' data stays an opaque string throughout.

local args = cjson.decode(ARGV[1])
local call = redis.call

local config = {}
do
  local flat = call('HGETALL', K.CONFIG)
  for i = 1, #flat, 2 do config[flat[i]] = flat[i + 1] end
end
if tonumber(config.format or 0) > K.FORMAT then return redis.error_reply('FORMAT ' .. config.format) end

-- Milliseconds on the server's clock. `skew` is how far a test has moved it on.
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000) + (config.skew or 0)

local function set_of(...)
  local set = {}
  for _, member in ipairs({...}) do set[member] = true end
  return set
end

local ENDED = set_of('completed', 'failed', 'cancelled')
local ACTIVE = set_of('held', 'queued', 'running', 'delayed')

local function add(record, field, amount)
  local total = (record[field] or 0) + amount
  record[field] = total ~= 0 and total or nil
  return total
end

-- Records are loaded once, changed in memory and written back by `reply`, in one command with what was `put`.
-- What stands in a record's metatable is at hand but not stored.
local runs = {}

local function adopt_run(key, run)
  local extra = {key = key, hash = K.RUN .. key, records = {}, stored = {}, unsaved = {}}
  runs[key] = setmetatable(run, {__index = extra})
  run.records.run = run
  return run
end

local function open_run(key)
  if runs[key] then return runs[key] end
  local text = call('HGET', K.RUN .. key, 'run')
  return text and adopt_run(key, cjson.decode(text))
end

local function put(run, field, text) run.unsaved[field] = text end
local function get(run, field) return run.unsaved[field] or call('HGET', run.hash, field) end

local function save(run)
  local flat, unsaved = {}, run.unsaved
  for field, record in pairs(run.records) do
    local text = cjson.encode(record)
    if text ~= run.stored[field] then unsaved[field] = text end
  end
  for field, text in pairs(unsaved) do
    if #flat >= 2000 then
      call('HSET', run.hash, unpack(flat))
      flat = {}
    end
    flat[#flat + 1] = field
    flat[#flat + 1] = text
  end
  if #flat > 0 then call('HSET', run.hash, unpack(flat)) end
end

local function adopt(run, field, id, record)
  run.records[field] = setmetatable(record, {__index = {id = id, run = run}})
  return record
end

local function load_record(run, kind, id)
  local field = kind .. id
  if run.records[field] then return run.records[field] end
  local text = call('HGET', run.hash, field)
  run.stored[field] = text
  return text and adopt(run, field, id, cjson.decode(text))
end

local function load(run, id) return load_record(run, 'x', id) end
local function parent_of(x) return x.parent and load(x.run, x.parent) end

local function set_timer(record, kind, due) call('ZADD', K.TIMERS, due, record.run.key .. ' ' .. kind .. ' ' .. record.id) end
local function clear_timer(record, kind) call('ZREM', K.TIMERS, record.run.key .. ' ' .. kind .. ' ' .. record.id) end

local function state_key(run, name)
  local prefix = name:match('^(%l+):')
  local scope = prefix == 'app' and 'a' .. run.flow or prefix == 'temp' and 'r' .. run.key or prefix == 'user' and run.user
  return K.STATE .. (scope or run.session)
end

local function write_state(run, writes)
  for name, value in pairs(writes or {}) do
    call('HSET', state_key(run, name), name, value)
    if name:byte() == 0 or name:byte(6) == 0 then run.artifacts = true end
  end
end
