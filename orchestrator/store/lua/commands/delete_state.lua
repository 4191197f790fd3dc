#!lua flags=allow-oom
-- Delete `app:` or `user:` keys, which no run's expiry takes. Without names, all of the scope and its artifacts.
--include state history

local key, deleted = K.state .. args.scope, 0
if args.names then
  deleted = write_keys(key, args.names, {})
else
  deleted = call('HLEN', key) - call('HEXISTS', key, P.STATE_SIZE)
  call('UNLINK', key)
  call('ZADD', K.unwanted, now, args.scope)
end
if deleted > 0 then audit(nil, 'delete_state', args.by, args.detail) end
return reply({detail = deleted})
