#!lua flags=no-writes
-- All the state of some scopes, at one instant. MULTI would not do: a full Redis refuses it.
--include state

local out = {'{}'}
for _, scope in ipairs(args.scopes) do add_state(K.state .. scope, out) end
return out
