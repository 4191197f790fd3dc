#!lua flags=allow-oom
-- Send again the messages of a queue that went out before a time.
--include records messages saving

local members = call('ZRANGEBYSCORE', K.sent .. args.queue, '-inf', '(' .. math.min(args.before, now), 'LIMIT', 0, 200)
for _, member in ipairs(members) do
  local key, id = member:match('(%S+) (%S+)')
  local run = open_run(key)
  local x = run and load(run, id)
  if x and x.sent then send(x) else call('ZREM', K.sent .. args.queue, member) end
end
return save_and_reply({more = #members == 200})
