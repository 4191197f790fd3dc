#!lua flags=allow-oom
-- Let runs expire without the archive. The caller repeats it while there is more.
--include history

if config.archive then
  call('HDEL', K.config, 'archive')
  call('HSET', K.archive, 'partial', 1)
  audit(nil, 'stop_archive', args.by, cjson.encode({runs_not_archived = call('ZCARD', K.unarchived)}))
end
local found = call('ZPOPMIN', K.unarchived, 500)
for i = 1, #found, 2 do
  local text = call('HGET', K.run .. found[i], 'run')
  local ended = text and cjson.decode(text).ended
  if ended then call('ZADD', K.ended, ended, found[i]) end
end
return reply({more = #found > 0})
