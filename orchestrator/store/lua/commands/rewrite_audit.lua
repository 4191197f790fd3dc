#!lua flags=allow-oom
-- Take entries out of Redis's audit log: for good, since the archive has them, or to put them back without their detail.

for _, entry in ipairs(args.entries) do
  local in_stream = call('XDEL', K.audit, entry.id) == 1
  local found = call('ZREMRANGEBYLEX', K.audit_more, '[' .. entry.id, '(' .. entry.id .. '~') > 0 or in_stream
  local indexed = entry.key and entry.key .. ':' .. entry.id
  if indexed then call('ZREM', in_stream and K.audit_by_run or K.audit_more_by_run, indexed) end
  if found and entry.text then
    call('ZADD', K.audit_more, 0, entry.id .. entry.text)
    if indexed then call('ZADD', K.audit_more_by_run, 0, indexed) end
  elseif found and entry.id > (call('HGET', K.archive, 'trimmed') or '') then
    call('HSET', K.archive, 'trimmed', entry.id)
  end
end
return reply({})
