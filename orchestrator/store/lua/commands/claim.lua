#!lua
-- Lease a queued execution to the caller. Waits while Redis is full.
--include records saving leases claims describe

if not in_step() then return refuse('step') end
local run = open_run(args.run)
local x = run and load(run, args.id)
if not may_run(x, args.sent) then return save_and_reply({}) end
note_write()
lease(x)
local out = {''}
return save_and_reply({now = now, leases = {as_task(x, describe(x, args.known, out))}}, out)
