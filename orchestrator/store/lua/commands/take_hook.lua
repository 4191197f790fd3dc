#!lua flags=allow-oom
-- Take the webhook event that is due first. It stays stored, hidden for hold_ms, so a sender that dies loses nothing.

local event = call('ZRANGEBYSCORE', K.hooks, '-inf', now, 'LIMIT', 0, 1)[1]
if event then call('ZADD', K.hooks, now + args.hold_ms, event) end
return reply({now = now}, event or nil)
