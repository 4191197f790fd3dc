#!lua flags=allow-oom
-- The body of a node under a rate is about to begin, long after its lease: the replicas were slow, say. Others may have
-- had its window since, so its cost is counted anew. If this is refused, it must not begin.
--include permits saving tokens

local x = leased(args.run, args.id, args.token)
if not x then return refuse('revoked') end
return save_and_reply(permits.recount(x) and {} or {refused = 'full'})
