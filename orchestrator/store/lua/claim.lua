#!lua
-- Lease a queued execution to the caller. A message for anything else is a stale hint. Waits while Redis is full.
-- In: run, id, sent (the message's time), known; worker, name, slot, next_token, lease_ms.
-- Out: a lease, or nothing.

if not clear_slot() then return reply({}) end
local run = open_run(args.run)
local x = run and load(run, args.id)
if not x or x.status ~= 'queued' then return reply({}) end

-- Queues are first in, first out: whatever was sent before this message and is still unclaimed may be lost.
if args.sent > (config['claimed ' .. x.queue] or 0) + 500 then call('HSET', K.CONFIG, 'claimed ' .. x.queue, args.sent) end

if doomed(x) then
  cancel(x)
elseif run.status == 'stuck' then
  withdraw(x)
  offer(x)
elseif x.reap then
  delay(x, 50) -- Its last attempt's children are still being cancelled.
else
  return reply(lease(x, args.known))
end
return reply({})
