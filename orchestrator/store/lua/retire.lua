#!lua flags=allow-oom
-- A worker leaves: what it still holds is queued again at once. In: worker. Out: now.

for _, slot in ipairs(call('HKEYS', K.HELD .. args.worker)) do release(args.worker, slot) end
call('ZREM', K.LEASES, args.worker)
call('HDEL', K.WORKERS, args.worker)
return reply({now = now + 1})
