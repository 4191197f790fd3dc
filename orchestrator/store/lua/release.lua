#!lua flags=allow-oom
-- Queue again what a slot holds. In: worker, slot, lost, seen_dying; holding, to act only if it still holds that.

if not args.holding or call('HGET', K.HELD .. args.worker, args.slot) == args.holding then
  release(args.worker, args.slot, args.lost, args.seen_dying)
end
return reply({})
