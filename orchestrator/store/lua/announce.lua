#!lua flags=allow-oom
-- In: flows (by name, what clients are told of each), sensitive (names of fields).

for name, about in pairs(args.flows) do call('HSET', K.FLOWS, name, about) end
for _, name in ipairs(args.sensitive) do call('SADD', K.SENSITIVE, name) end
return reply({})
