#!lua flags=allow-oom
-- Tell clients, which have no code, what flows there are and which fields to mask.

for name, about in pairs(args.flows) do
  call('HSET', K.flows, name, about)
  call('HDEL', K.absent_flows, name)
end
for _, name in ipairs(args.sensitive) do call('SADD', K.sensitive, name) end
return reply({edition = tonumber(call('HGET', K.upkeep, 'edition') or 0)})
