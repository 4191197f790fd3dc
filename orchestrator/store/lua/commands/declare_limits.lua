#!lua flags=allow-oom
-- Record how limits are declared. One that no live worker announces is kept, since executions may still need it.
--include waiters

local function change(name, action)
  local stored = cjson.decode(call('HGET', K.limits, name) or '{}')
  action(stored)
  call('HSET', K.limits, name, cjson.encode(stored))
end

for name, declared in pairs(args.declared) do
  change(name, function(stored)
    if args.counted or not stored.announced then stored.declared = declared end
    stored.announced, stored.retired = true, nil
  end)
end
for _, name in ipairs(args.retired) do
  change(name, function(stored) stored.announced, stored.retired = nil, true end)
end
waiters.look_at_all()
return reply({})
