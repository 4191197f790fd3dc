#!lua flags=allow-oom
-- Renew a worker's lease, and tell the scripts what it knows.

-- After a silence, as when Redis was away, the others get a moment to renew before anything is taken from them.
if now - (config.watched or now) > args.lease_ms * 0.6 then
  call('HSET', K.config, 'grace', now + math.min(args.lease_ms, 2000))
end
call('ZADD', K.leases, now + args.lease_ms, args.worker)
call('HSET', K.workers, args.worker, args.about)
call('HSET', K.config, 'format', P.FORMAT, 'watched', now)

local slots, flags = {}, {direct = args.direct}
for _, worker in ipairs(call('ZRANGEBYSCORE', K.leases, now, '+inf')) do
  local text = call('HGET', K.workers, worker)
  local about = text and cjson.decode(text) or {queues = {}}
  for _, queue in ipairs(about.queues) do add(slots, queue, about.slots) end
  flags.webhook = flags.webhook or about.webhook
end
for _, flag in ipairs({'direct', 'webhook'}) do
  if flags[flag] then call('HSETNX', K.config, flag, 1) elseif config[flag] then call('HDEL', K.config, flag) end
end

local overdue = {}
for _, queue in ipairs(args.queues) do
  if tonumber(config['slots ' .. queue]) ~= slots[queue] then call('HSET', K.config, 'slots ' .. queue, slots[queue] or 1) end
  if call('ZRANGEBYSCORE', K.sent .. queue, '-inf', now - args.lease_ms, 'LIMIT', 0, 1)[1] then
    overdue[queue] = tonumber(config['claimed ' .. queue] or 0)
  end
end
return reply({now = now, overdue = overdue, announced = call('EXISTS', K.flows) == 1})
