#!lua flags=allow-oom
-- Take scopes whose artifacts are to go. They stay listed, hidden for hold_ms, so a deletion that fails is repeated.

local scopes = call('ZRANGEBYSCORE', K.unwanted, '-inf', now, 'LIMIT', 0, args.most)
for _, scope in ipairs(scopes) do call('ZADD', K.unwanted, now + args.hold_ms, scope) end
return reply({}, unpack(scopes))
