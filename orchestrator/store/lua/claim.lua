#!lua
-- Lease a queued execution to the caller. Waits while Redis is full.
-- In: run, id, sent (the message's time), known; worker, name, slot, next_token, lease_ms.
-- Out: a lease, or nothing.

if not clear_slot() then return reply({}) end
local run = open_run(args.run)
local x = run and load(run, args.id)
if admit(x, args.sent) then return reply(lease(x, args.known)) end
return reply({})
