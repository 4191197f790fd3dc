#!lua flags=allow-oom
-- A worker leaves: what it still holds is queued again at once.
--include saving releasing

dismiss(args.worker)
if call('HGET', K.upkeep, 'sweeper') == args.worker then call('HDEL', K.upkeep, 'sweeper') end
return save_and_reply({now = now + 1})
