#!lua flags=allow-oom
-- Queue again what a slot holds.
--include saving releasing

if not args.holding or call('HGET', K.held .. args.worker, args.slot) == args.holding then
  release(args.worker, args.slot, args.lost, args.seen_dying)
end
return save_and_reply({})
