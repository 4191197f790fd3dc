-- Labels, and their index. store/labels.py reads it, and has the form of its entries.
--include records

local label_names = {}

-- `x` is nil for a label of the run itself.
local function index_label(command, run, x, name, value)
  local label = redis.sha1hex(name .. '=' .. value):sub(1, 16)
  local entries = {string.format('r%s%010x%s%s', label, run.order, run.key, x and x.id or '')}
  if x then entries[2] = string.format('x%s%010x%s%s', label, x.order, run.key, x.id) end
  if command == 'ZREM' then return call(command, K.labels, unpack(entries)) end
  for _, entry in ipairs(entries) do call(command, K.labels, 0, entry) end
  if not label_names[name] and call('SCARD', K.label_names) < 50 then call('SADD', K.label_names, name) end
  label_names[name] = true
end

local function label_execution(x, labels)
  if not x.labels then
    x.labels, x.order = {}, call('INCR', K.sequence)
    put(x.run, 'L' .. add(x.run, 'labelled', 1), x.id)
  end
  for name, value in pairs(labels) do
    if x.labels[name] ~= value then
      if x.labels[name] then index_label('ZREM', x.run, x, name, x.labels[name]) end
      index_label('ZADD', x.run, x, name, value)
      x.labels[name] = value
    end
  end
end

-- Take a run's hash away at once. `unindex` deletes it later, having found its entries in the index through it.
local function discard(run)
  for name, value in pairs(run.labels or {}) do index_label('ZREM', run, nil, name, value) end
  if not run.labelled then return call('UNLINK', run.hash) end
  call('RPUSH', K.unindexing, string.format('%s %d %d', run.key, run.order, run.labelled))
  call('RENAME', run.hash, K.discarded .. run.order)
end

-- One bounded round. True if there is more.
local function unindex()
  local budget = 1000
  while budget > 0 do
    local job = call('LPOP', K.unindexing)
    if not job then return false end
    local key, order, left = job:match('(%S+) (%d+) (%d+)')
    local hash, number = K.discarded .. order, tonumber(left)
    while number > 0 and budget > 0 do
      local id = call('HGET', hash, 'L' .. number)
      local readable, x = pcall(cjson.decode, id and call('HGET', hash, 'x' .. id))
      for name, value in pairs(readable and x.labels or {}) do
        index_label('ZREM', {key = key, order = tonumber(order)}, {id = id, order = x.order}, name, value)
        budget = budget - 1
      end
      number, budget = number - 1, budget - 1
    end
    if number > 0 then call('LPUSH', K.unindexing, key .. ' ' .. order .. ' ' .. number) else call('UNLINK', hash) end
  end
  return true
end
