#!lua flags=allow-oom
-- Queue again what some slots hold.
--include saving releasing

for _, slot in ipairs(args.slots) do release(args.worker, slot, args.lost, args.seen_dying, args.unused) end
if args.process then call('HSET', K.last_write .. args.worker, args.process, args.call) end
return save_and_reply({})
