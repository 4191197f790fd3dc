#!lua flags=no-writes
-- All the state of some scopes, at one instant. MULTI would not do: a full Redis refuses it.

local out = {'{}'}
for _, scope in ipairs(args.scopes) do
  for _, text in ipairs(call('HGETALL', K.state .. scope)) do out[#out + 1] = text end
end
return out
