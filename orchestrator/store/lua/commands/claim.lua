#!lua
-- Lease a queued execution to the caller. Waits while Redis is full.
--include records saving leases claims

if not clear_slot() then return save_and_reply({}) end
local run = open_run(args.run)
local x = run and load(run, args.id)
if not may_run(x, args.sent) then return save_and_reply({}) end

-- If Redis has lost the slot's last write, as in a failover, the parents in its memory may be ahead of their journals.
local rewound = tonumber(call('HGET', K.last_write .. args.worker, args.slot) or 0) ~= args.last_write
local header, strings = lease(x, not rewound and args.known or nil)
header.rewound = rewound
return save_and_reply(header, strings)
