#!lua flags=no-writes
-- One key of a run's state, less the `head` that the caller has of it. State that is small follows whole instead.
--include records state

local SMALL = 8192

local run = open_run(args.run)
local keys, size, mixed = run and state_keys(run) or {}, 0, config.mixed ~= nil
for key in pairs(keys) do size = size + state_size(key) end
if size <= SMALL then
  local out = reply({size = size, mixed = mixed, whole = true})
  for key in pairs(keys) do add_state(key, out) end
  return out
end
local value = call('HGET', state_key(run, args.name), args.name) or ''
local kept = args.head and head_of(value, args.head)
return reply({size = size, mixed = mixed, kept = kept and true}, kept and value:sub(#kept + 1) or value)
