-- Records are loaded once, changed in memory and written back by `save`, in one command with what was `put`.
-- What stands in a record's metatable is at hand but not stored.

local KINDS = P.KINDS
local function has_ended(record) return KINDS[record.status] == 'ended' end

local runs = {}

local function adopt_run(key, run)
  local extra = {key = key, hash = K.run .. key, records = {}, stored = {}, unsaved = {}}
  runs[key] = setmetatable(run, {__index = extra})
  run.records.run = run
  return run
end

local function open_run(key)
  if runs[key] then return runs[key] end
  local text = call('HGET', K.run .. key, 'run')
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

-- For a record of another run, whose damage must not fail the caller: nil if it cannot be read, false if it is gone.
local function try_load(key, id)
  local readable, x = pcall(function()
    local run = open_run(key)
    local x = run and load(run, id)
    return x and (parent_of(x) or true) and x
  end)
  if readable then return x or false end
end
