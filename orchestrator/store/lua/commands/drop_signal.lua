#!lua flags=allow-oom
-- Remove a signal that nobody has taken.
--include signals

if call('HEXISTS', K.signals, args.number) == 0 then return refuse('unknown') end
discard_signal(args.number, 'drop_signal', args.by)
return reply({})
