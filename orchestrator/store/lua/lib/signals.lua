-- A wait for a signal is a timer that a signal may complete early. Signals and waits of one name and key share a
-- mailbox, and leave it in pairs, oldest to oldest.
--
-- A wait's result is its signal as `K.signals` held it; empty if it timed out; a bare line break if it gave it back.
--include records timers history statuses lifecycle results

local PAIRS_AT_ONCE = 20

local function signal_header(text) return cjson.decode(text:match('^[^\n]*')) end

local function signal_detail(signal)
  return cjson.encode({subject = signal.name, key = signal.key, signal_id = signal.id, signal_entry = signal.entry})
end

local function keep_signal(signal, text)
  call('HSET', K.signals, signal.number, text)
  call('ZADD', K.mailbox .. signal.mailbox, signal.number, signal.number)
  call('ZADD', K.untaken, signal.at, signal.number)
end

local function remove_signal(signal)
  call('HDEL', K.signals, signal.number)
  call('ZREM', K.mailbox .. signal.mailbox, signal.number)
  call('ZREM', K.untaken, signal.number)
end

local function offer_signal(x, number)
  local text = call('HGET', K.signals, number)
  local signal = signal_header(text)
  if x.due and x.due < signal.at then -- It has timed out, and no worker has swept it yet.
    text = ''
  else
    remove_signal(signal)
    audit(x.run, 'receive', signal.by, signal_detail(signal))
  end
  local parent = finish(x, 'completed', text)
  if parent then enqueue(parent) end
end

-- Leaves to the sweep what would take too long.
local function deliver(mailbox)
  for _ = 1, PAIRS_AT_ONCE do
    local number = call('ZRANGE', K.mailbox .. mailbox, 0, 0)[1]
    local listener = number and call('ZRANGE', K.listeners .. mailbox, 0, 0)[1]
    if not listener then return end
    local key, id = listener:match('(%S+) (%S+)')
    local run = open_run(key)
    local x = run and load(run, id)
    if not x or x.status ~= 'sleeping' or x.mailbox ~= mailbox then -- A worker of the first release has ended it.
      call('ZREM', K.listeners .. mailbox, listener)
    elseif doomed(x) then
      cancel(x)
    else
      offer_signal(x, number)
    end
  end
  call('ZADD', K.undelivered, now, mailbox)
end

-- Make a wait of a timer that has just been launched. One that follows a refused signal keeps its place and its time.
local function listen(x, order)
  local run, earlier = x.run, x.generation == 1 and order.follows and load(x.run, order.follows)
  x.mailbox, x.delay = order.mailbox, order.delay
  if earlier then
    x.rank, x.due = earlier.rank, earlier.due
  else
    x.rank, x.due = call('INCR', K.sequence), not order.endless and now + x.delay or nil
  end
  if earlier and order.parked then
    order.parked.at = now
    call('HSET', K.parked, order.parked.id, cjson.encode(order.parked))
    call('HSET', K.parked_messages, order.parked.id, ARGV[order.message])
  end
  if x.due then set_timer(x, 'wake', x.due) else clear_timer(x, 'wake') end
  put(run, 'i' .. x.id, ARGV[order.input])
  set_load(x, P.WAITING)
  add(run, 'waits', 1)
  call('ZADD', K.waits .. run.key, x.rank, x.id)
  call('ZADD', K.listeners .. x.mailbox, x.rank, run.key .. ' ' .. x.id)
  deliver(x.mailbox)
end

-- The parent has given up a wait. If that had taken a signal meanwhile, which the parent never saw, another may have it.
local function give_back(x)
  local text = x.status == 'completed' and get(x.run, 'o' .. x.id) or ''
  if #text < 2 then return end
  local signal = signal_header(text)
  put(x.run, 'o' .. x.id, '\n')
  keep_signal(signal, text)
  audit(x.run, 'give_back', nil, signal_detail(signal))
  deliver(x.mailbox)
end

-- `action` says why nobody will have it.
local function discard_signal(number, action, by)
  local text = call('HGET', K.signals, number)
  if not text then return call('ZREM', K.untaken, number) end
  local signal = signal_header(text)
  remove_signal(signal)
  audit(nil, action, by, signal_detail(signal))
end
