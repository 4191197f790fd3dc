#!lua flags=allow-oom
-- Renew a worker's lease. It looks at no other worker: the command `census` does that.
--include election

-- After a silence, as when Redis was away, the others get a moment to renew before anything is taken from them.
if now - (config.watched or now) > args.lease_ms * 0.6 then
  call('HSET', K.config, 'grace', now + math.min(args.lease_ms, 2000))
end
local lapsed = tonumber(call('ZSCORE', K.leases, args.worker) or 0) < now
call('ZADD', K.leases, now + args.lease_ms, args.worker)
call('HSET', K.config, 'format', P.FORMAT, 'watched', now)

if lapsed or call('HGET', K.workers, args.worker) ~= args.about then
  local about = cjson.decode(args.about)
  call('HSET', K.workers, args.worker, args.about)
  call('HINCRBY', K.upkeep, 'roster', 1)
  if about.webhook then call('HSET', K.config, 'webhook', 1) end
  if about.archive then call('HSETNX', K.config, 'archive', P.NO_ARCHIVE_YET) end
  for _, queue in ipairs(args.queues) do call('HSETNX', K.config, 'slots ' .. queue, about.slots) end
end
if args.least_replicas > tonumber(config.replicas or 0) then call('HSET', K.config, 'replicas', args.least_replicas) end
if args.direct and not config.direct then call('HSET', K.config, 'direct', 1) end
if config.direct and not args.direct then call('HDEL', K.config, 'direct') end

local overdue = {}
for _, queue in ipairs(args.queues) do
  if call('ZRANGEBYSCORE', K.sent .. queue, '-inf', now - args.lease_ms, 'LIMIT', 0, 1)[1] then
    overdue[queue] = tonumber(config['claimed ' .. queue] or 0)
  end
end
local announced = call('EXISTS', K.flows) == 1 and args.edition == tonumber(call('HGET', K.upkeep, 'edition') or 0)
return reply({
  now = now, overdue = overdue, announced = announced, elected = elect(),
  workers = call('ZCARD', K.leases), holding = call('EXISTS', K.held .. args.worker) == 1,
})
