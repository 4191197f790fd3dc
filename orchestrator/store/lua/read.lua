#!lua flags=no-writes
-- An execution as a lease would give it, or the next page of its journal. In: run, id, known.

local run = open_run(args.run)
local x = run and load(run, args.id)
if not x then return {'{}'} end
local header, out = describe(x, args.known)
out[1] = cjson.encode(header)
return out
