-- How an execution gets from "owed" to a Celery message.
--
-- A run has only a window of messages in each broker queue; the rest wait in its backlog, and each claim lets one
-- more out. So runs take turns, and a small one never stands behind a large one's every item.
--include records

local LATER = 1e12
local backlog_changes = {}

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

local function has_room(run, queue)
  return (run.sent[queue] or 0) < 2 + 3 * (config['slots ' .. queue] or 2) and run.status ~= 'stuck' and not has_ended(run)
end

local function change_backlog(run, queue, amount)
  add(run.backlog, queue, amount)
  add(backlog_changes, queue, amount)
end

-- `later` marks the items of a wide fan-out, which yield to the work that carries an item on.
local function offer(x, later)
  local run = x.run
  if not run.backlog[x.queue] and has_room(run, x.queue) then return send(x) end
  call('ZADD', K.backlog .. run.key .. ':' .. x.queue, add(run, 'turn', 1) + (later and LATER or 0), x.id)
  change_backlog(run, x.queue, 1)
end

local function withdraw(x)
  local run = x.run
  if x.sent then
    call('ZREM', K.sent .. x.queue, run.key .. ' ' .. x.id)
    add(run.sent, x.queue, -1)
    x.sent = nil
  else
    call('ZREM', K.backlog .. run.key .. ':' .. x.queue, x.id)
    change_backlog(run, x.queue, -1)
  end
end

local function refill(run)
  for queue in pairs(run.backlog) do
    while run.backlog[queue] and has_room(run, queue) do
      change_backlog(run, queue, -1)
      send(load(run, call('ZPOPMIN', K.backlog .. run.key .. ':' .. queue)[1]))
    end
  end
end
