#!lua flags=allow-oom
-- Begin with an archive that Redis has not been copying to, or that has lost what it had: all is copied again.
--include history

if config.archive ~= args.before then return reply({}) end
local known, link = unpack(call('HMGET', K.archive, 'id', 'link'))
if known and (known ~= args.id or args.behind) then
  audit(nil, 'change_archive', nil, cjson.encode({cause = known == args.id and 'lost entries' or 'another database', last_link = link or nil}))
  call('HDEL', K.archive, 'link', 'position')
end
call('HSET', K.config, 'archive', args.mark)
call('HDEL', K.archive, 'scanned', 'audit', 'recalled')
call('HSET', K.archive, 'id', args.id)
if args.sequence > 0 then call('HSET', K.archive, 'partial', 1) end
if args.audit > (call('HGET', K.archive, 'trimmed') or '') then call('HSET', K.archive, 'trimmed', args.audit) end
local sequence = tonumber(call('GET', K.sequence) or 0)
if sequence < args.sequence then call('INCRBY', K.sequence, args.sequence - sequence) end
return reply({})
