-- How an execution gets from "owed" to a Celery message.
--
-- A broker queue is first in, first out, so it is kept short. The rest wait in their runs' backlogs, and sharing.lua
-- says whose is next. A worker of the first release draws only on the run that it has just claimed from, so while one
-- may be alive, each run has a window of messages instead.
--include records

local LATER = 1e12
local backlog_changes = {}
local stirred_runs, stirred_queues = {}, {} -- Where a message may now be due.

-- What the broker calls a record's queue, as `Keys.broker_queue` does.
local function broker_queue(queue) return K.broker .. queue end

local function send(x)
  local run, parent = x.run, parent_of(x)
  local task = run.nonce:sub(1, 12) .. '.' .. x.id .. '.' .. add(x, 'sends', 1)
  local message = cjson.encode({
    body = string.format('[["%s","%s",%d],{},{}]', run.key, x.id, now),
    ['content-type'] = 'application/json',
    headers = {
      lang = 'py', task = P.EXECUTE_TASK, id = task, shadow = x.name, argsrepr = run.id, kwargsrepr = '',
      root_id = run.nonce:sub(1, 12) .. '.' .. P.ROOT .. '.1',
      parent_id = parent and run.nonce:sub(1, 12) .. '.' .. parent.id .. '.' .. (parent.sends or 1),
    },
    properties = {delivery_tag = task, delivery_info = {exchange = '', routing_key = broker_queue(x.queue)}},
  })
  call('LPUSH', config.direct and broker_queue(x.queue) or K.outbox, message)
  call('ZADD', K.sent .. x.queue, now, run.key .. ' ' .. x.id)
  if x.queue ~= P.DEFAULT_QUEUE then call('HSETNX', K.stats, 'backlog ' .. x.queue, 0) end -- Metrics find queues here.
  if not x.sent then add(run.sent, x.queue, 1) end
  x.sent = true
end

local function is_halted(run) return run.paused or run.status == 'stuck' or has_ended(run) end

local function has_window(run, queue) return (run.sent[queue] or 0) < 2 + 3 * (config['slots ' .. queue] or 2) end

-- In this Redis, what a worker has fetched need not count, and nor does a task of somebody else's.
local function queue_has_room(queue)
  if config.direct then return call('LLEN', broker_queue(queue)) < 3 or call('ZCARD', K.sent .. queue) < 3 end
  return call('ZCARD', K.sent .. queue) < 2 + 2 * (config['slots ' .. queue] or 2)
end

local function may_send(run, queue)
  if run.backlog[queue] or is_halted(run) then return false end
  if config.sharing then return call('EXISTS', K.line .. queue) == 0 and queue_has_room(queue) end
  return has_window(run, queue)
end

local function change_backlog(run, queue, amount)
  if add(run.backlog, queue, amount) == 0 then call('ZREM', K.line .. queue, run.key) end
  add(backlog_changes, queue, amount)
end

-- `later` marks the items of a wide fan-out, which yield to the work that carries an item on.
local function offer(x, later)
  local run = x.run
  if may_send(run, x.queue) then return send(x) end
  stirred_runs[run] = true
  call('ZADD', K.backlog .. run.key .. ':' .. x.queue, (x.turn or add(run, 'turn', 1)) + (later and LATER or 0), x.id)
  change_backlog(run, x.queue, 1)
end

local function withdraw(x)
  local run = x.run
  if x.sent then
    call('ZREM', K.sent .. x.queue, run.key .. ' ' .. x.id)
    add(run.sent, x.queue, -1)
    x.sent, stirred_runs[run], stirred_queues[x.queue] = nil, true, true
  else
    call('ZREM', K.backlog .. run.key .. ':' .. x.queue, x.id)
    change_backlog(run, x.queue, -1)
  end
end
