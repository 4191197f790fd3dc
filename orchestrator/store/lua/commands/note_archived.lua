#!lua flags=allow-oom
-- The archive has committed these. A run that has changed since it was read stays owed.
--include archiving

if config.archive ~= args.mark then return reply({}) end
for key, version in pairs(args.runs) do
  local text = call('HGET', K.run .. key, 'run')
  local run = text and cjson.decode(text)
  if not (run and run.ended) then
    call('ZREM', K.unarchived, key)
  elseif redis.sha1hex(text) == version then
    call('HSET', K.run .. key, 'A', archive_mark(text))
    call('HSET', K.used, key, run.erased and 'erased' or start_digest(run.flow, run.digest))
    call('ZREM', K.unarchived, key)
    call('ZADD', K.ended, run.ended, key)
  end
end
for _, key in ipairs(args.used) do call('HSETNX', K.used, key, 'unknown') end
for name, value in pairs(args.progress) do call('HSET', K.archive, name, value) end
return reply({})
