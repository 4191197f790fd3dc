#!lua flags=allow-oom
-- Take the webhook event that is due first. It stays stored, hidden for hold_ms, so a sender that dies loses nothing.
-- In: hold_ms. Out: now, and the event if there is one.

local event = call('ZRANGEBYSCORE', K.HOOKS, '-inf', now, 'LIMIT', 0, 1)[1]
if event then call('ZADD', K.HOOKS, now + args.hold_ms, event) end
return {cjson.encode({now = now}), event}
