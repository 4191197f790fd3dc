#!lua flags=no-writes
-- An execution as a lease would give it, or the next page of its journal.
--include records describe

local run = open_run(args.run)
local x = run and load(run, args.id)
if not x then return reply({}) end
local header, out = describe(x, args.known)
out[1] = cjson.encode(header)
return out
