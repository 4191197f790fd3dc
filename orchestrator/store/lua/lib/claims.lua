-- From a message to a lease.
--include records messages scheduling endings

-- Gives true if x is to run now. A message for anything but a queued execution is a stale hint.
local function may_run(x, sent)
  if not x or x.status ~= 'queued' then return false end
  -- Queues are first in, first out: whatever was sent before this message and is still unclaimed may be lost.
  if sent > (config['claimed ' .. x.queue] or 0) + 500 then call('HSET', K.config, 'claimed ' .. x.queue, sent) end
  if doomed(x) then
    cancel(x)
  elseif x.run.status == 'stuck' then
    withdraw(x)
    offer(x)
  elseif x.reap then
    delay(x, 50) -- Its last attempt's children are still being cancelled.
  else
    return true
  end
end

-- Take the oldest message of a queue in this Redis, and give its execution and its Celery headers.
-- A suspended parent is left to the usual way, by which the worker says how much of the journal it has.
local function take(queue)
  local text = call('LINDEX', queue, -1)
  if not text then return end
  local parsed, message = pcall(cjson.decode, text)
  if not parsed or type(message) ~= 'table' or type(message.body) ~= 'string' then return end
  local key, id, sent = message.body:match('^%[%["(%w+)","([%w_-]+)",(%d+)%]')
  if not key or type(message.headers) ~= 'table' or message.headers.task ~= P.EXECUTE_TASK then return end
  local run = open_run(key)
  local x = run and load(run, id)
  if x and x.journal then return end
  call('RPOP', queue)
  if may_run(x, tonumber(sent)) then return x, message.headers end
end
