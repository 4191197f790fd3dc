#!lua
-- Lease a queued execution to the caller. Waits while Redis is full.
-- In: run, id, sent (the message's time), known, last_write; worker, name, slot, next_token, lease_ms.
-- Out: a lease, or nothing.

if not clear_slot() then return reply({}) end
local run = open_run(args.run)
local x = run and load(run, args.id)
if not admit(x, args.sent) then return reply({}) end

-- If Redis has lost the slot's last write, as in a failover, the parents in its memory may be ahead of their journals.
local rewound = tonumber(call('HGET', K.LAST_WRITE .. args.worker, args.slot) or 0) ~= args.last_write
local header, strings = lease(x, not rewound and args.known or nil)
header.rewound = rewound
return reply(header, strings)
