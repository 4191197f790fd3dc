#!lua flags=allow-oom
-- A worker leaves: what it still holds is queued again at once.
--include saving releasing

if dismiss(args.worker) then call('ZADD', K.leases, now, args.worker) end
if call('HGET', K.upkeep, 'sweeper') == args.worker then call('HDEL', K.upkeep, 'sweeper') end
return save_and_reply({now = now + 1})
