#!lua flags=allow-oom
-- Record what the live workers come to, as the sweeper has counted them. Writes only what has changed.

local function update(key, field, value)
  if call('HGET', key, field) == (value and tostring(value) or false) then return end
  if value then call('HSET', key, field, value) else call('HDEL', key, field) end
end

for queue, slots in pairs(args.slots) do update(K.config, 'slots ' .. queue, slots) end
for queue, versions in pairs(args.code) do update(K.upkeep, 'code ' .. queue, versions) end
update(K.config, 'mixed', args.mixed and 1)
-- Nothing is taken away on a count that has missed a worker.
if tonumber(call('HGET', K.upkeep, 'roster') or 0) == args.roster then
  update(K.config, 'webhook', args.webhook and 1)
  if next(args.slots) then update(K.config, 'replicas', args.most_replicas > 0 and args.most_replicas) end
  update(K.upkeep, 'counted', args.roster)
end
return reply({})
