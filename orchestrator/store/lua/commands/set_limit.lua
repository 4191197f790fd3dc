#!lua flags=allow-oom
-- Change a limit, or with no `changes` go back to its declaration. What changes nothing is not audited.
--include history waiters

local text = call('HGET', K.limits, args.name)
if not text and call('EXISTS', K.flows) == 1 then return refuse('unknown') end
local stored = cjson.decode(text or '{}')
local set, changed = args.changes and stored.set or {}, not args.changes and stored.set
for field, value in pairs(args.changes or {}) do
  changed = changed or (set[field] or false) ~= value
  set[field] = value or nil
end
if not changed then return reply({}) end
stored.set = next(set) and set or nil
call('HSET', K.limits, args.name, cjson.encode(stored))
waiters.look_at_all()
audit(nil, args.changes and 'set_limit' or 'reset_limit', args.by, args.detail)
return reply({})
