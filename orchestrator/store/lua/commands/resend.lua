#!lua flags=allow-oom
-- Send again the messages of a queue that went out before a time.
--include records messages isolation

local function resend(member)
  local key, id = member:match('(%S+) (%S+)')
  local run = open_run(key)
  local x = run and load(run, id)
  if not (x and x.sent) then return call('ZREM', K.sent .. args.queue, member) end
  add(x, 'sends', 1)
  post(x)
end

local members = call('ZRANGEBYSCORE', K.sent .. args.queue, '-inf', '(' .. math.min(args.before, now), 'LIMIT', 0, 100)
for _, member in ipairs(members) do
  if not isolate('the message ' .. member, function() resend(member) end) then
    call('ZADD', K.sent .. args.queue, now + SET_ASIDE_MS, member)
  end
end
return reply({more = #members == 100, failures = failures})
