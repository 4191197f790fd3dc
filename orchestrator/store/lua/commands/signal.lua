#!lua
-- Store a signal, and give it to the oldest wait for it. A repeat does nothing. Refused when Redis is full.
--include records history saving signals

if args.identity and call('ZSCORE', K.signal_ids, args.identity) then return reply({created = false}) end
local run = args.run and open_run(args.run)
if args.run and not run then return refuse('unknown') end
if run and run.erased then return refuse('status', 'erased') end
if run and (run.status == 'completed' or run.status == 'cancelled') then return refuse('status', run.status) end
if call('ZCARD', K.mailbox .. args.mailbox) >= P.SIGNALS_PER_KEY then return refuse('key') end
if call('ZCARD', K.untaken) >= args.most and call('EXISTS', K.listeners .. args.mailbox) == 0 then return refuse('limit') end

if args.identity then call('ZADD', K.signal_ids, now, args.identity) end
local signal = {
  number = call('INCR', K.sequence), mailbox = args.mailbox, name = args.name, key = args.key, id = args.id, by = args.by,
  at = now,
}
local entry = audit(run, 'signal', args.by, signal_detail(signal))
signal.entry = not run and entry or nil
keep_signal(signal, cjson.encode(signal) .. '\n' .. ARGV[args.value])
deliver(args.mailbox)
return save_and_reply({created = true})
