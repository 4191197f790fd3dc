#!lua flags=allow-oom
-- Record what the live workers come to, as the sweeper has counted them. Writes only what has changed.
-- A new edition makes every worker announce its flows again, so that nothing stands that only a dead one said.

local function update(key, field, value)
  if call('HGET', key, field) == (value and tostring(value) or false) then return end
  if value then call('HSET', key, field, value) else call('HDEL', key, field) end
  return true
end

local changed = false

for queue, slots in pairs(args.slots) do update(K.config, 'slots ' .. queue, slots) end
for queue, versions in pairs(args.code) do changed = update(K.upkeep, 'code ' .. queue, versions) or changed end
update(K.config, 'mixed', args.mixed and 1)
if args.mixed then update(K.config, 'sharing', false) end
-- Nothing is taken away on a count that has missed a worker.
if tonumber(call('HGET', K.upkeep, 'roster') or 0) == args.roster then
  update(K.config, 'webhook', args.webhook and 1)
  if next(args.slots) then update(K.config, 'replicas', args.most_replicas > 0 and args.most_replicas) end
  update(K.config, 'sharing', not args.mixed and 1)
  update(K.upkeep, 'counted', args.roster)
  local absent = {}
  for _, name in ipairs(args.absent) do
    call('HSETNX', K.absent_flows, name, now)
    absent[name] = now - call('HGET', K.absent_flows, name) < args.absent_ms
    changed = not absent[name] and call('HDEL', K.flows, name) or changed
  end
  for _, name in ipairs(call('HKEYS', K.absent_flows)) do
    if not absent[name] then call('HDEL', K.absent_flows, name) end
  end
end
if changed then call('HINCRBY', K.upkeep, 'edition', 1) end
return reply({edition = tonumber(call('HGET', K.upkeep, 'edition') or 0)})
