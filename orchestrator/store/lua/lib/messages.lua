-- How an execution gets from "owed" to a Celery message.
--
-- A broker queue is first in, first out, so it is kept short. The rest wait in their runs' backlogs, and sharing.lua
-- says whose is next. A worker of the first release draws only on the run that it has just claimed from, so while one
-- may be alive, each run has a window of messages instead.
--include records

local LATER = 1e12
local backlog_changes = {}
local stirred_runs, stirred_queues = {}, {} -- Where a message may now be due.
local unposted = {} -- For each queue, what this script has sent. Its caller may yet take those, and spare the message.
local sizes = {}

-- What the broker calls a record's queue, as `Keys.broker_queue` does.
local function broker_queue(queue) return K.broker .. queue end

local function post(x)
  local run, parent = x.run, parent_of(x)
  local task = run.nonce:sub(1, 12) .. '.' .. x.id .. '.' .. x.sends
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
end

local function send(x)
  add(x.run.sent, x.queue, 1)
  x.sent, x.sends = true, (x.sends or 0) + 1
  unposted[x.queue] = unposted[x.queue] or {}
  table.insert(unposted[x.queue], x)
end

local function post_all()
  for _, sent in pairs(unposted) do
    for _, x in ipairs(sent) do post(x) end
  end
  unposted, sizes = {}, {}
end

local function unsend(x)
  for n, other in ipairs(unposted[x.queue] or {}) do
    if other == x then return table.remove(unposted[x.queue], n) end
  end
  call('ZREM', K.sent .. x.queue, x.run.key .. ' ' .. x.id)
  sizes[K.sent .. x.queue] = nil
end

-- Of a broker's list or of a set of sent messages. Whoever takes from one forgets its size.
local function size_of(command, key)
  sizes[key] = sizes[key] or call(command, key)
  return sizes[key]
end

local function is_halted(run) return run.paused or run.status == 'stuck' or has_ended(run) end

local function has_window(run, queue) return (run.sent[queue] or 0) < 2 + 3 * (config['slots ' .. queue] or 2) end

-- In this Redis, what a worker has fetched need not count, and nor does a task of somebody else's.
local function queue_has_room(queue)
  local room = (config.direct and 3 or 2 + 2 * (config['slots ' .. queue] or 2)) - #(unposted[queue] or '')
  return room > 0 and (config.direct and size_of('LLEN', broker_queue(queue)) < room or size_of('ZCARD', K.sent .. queue) < room)
end

local function may_send(run, queue)
  if run.backlog[queue] or is_halted(run) then return false end
  if config.sharing then return queue_has_room(queue) and call('EXISTS', K.line .. queue) == 0 end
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
    unsend(x)
    add(run.sent, x.queue, -1)
    x.sent, stirred_queues[x.queue] = nil, true
    if not config.sharing then stirred_runs[run] = true end
  else
    call('ZREM', K.backlog .. run.key .. ':' .. x.queue, x.id)
    change_backlog(run, x.queue, -1)
  end
end
