#!lua flags=allow-oom
-- Queue again what a slot holds. In: worker, slot, lost, seen_dying.

release(args.worker, args.slot, args.lost, args.seen_dying)
return reply({})
