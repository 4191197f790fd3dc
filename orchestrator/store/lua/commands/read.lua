#!lua flags=no-writes
-- An execution as a lease would give it, or the next page of its journal.
--include records describe

local run = open_run(args.run)
local x = run and load(run, args.id)
local out = {''}
out[1] = cjson.encode({now = now, leases = {x and describe(x, args.known, out) or nil}})
return out
