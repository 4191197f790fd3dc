#!lua flags=allow-oom
-- One bounded round of upkeep: dead workers, due timers, signals, cancelling and expiry. What fails is tried later.
--include records timers statuses requests lifecycle releasing election isolation expiry labels results signals limit_upkeep

local more = false

-- The first `most` members of a sorted set whose time has come.
local function due(key, time, most)
  local members = call('ZRANGEBYSCORE', key, '-inf', time, 'LIMIT', 0, most)
  more = more or #members == most
  return members
end

local function take_over(worker)
  local released = 0
  for _, slot in ipairs(call('HRANDFIELD', K.held .. worker, 50)) do
    local what = 'the lease ' .. call('HGET', K.held .. worker, slot)
    if isolate(what, function() release(worker, slot, true) end) then released = released + 1 end
  end
  if call('EXISTS', K.held .. worker) == 0 then return dismiss(worker) end
  if released > 0 then
    more = true
  else -- Without its record, it does not count as alive.
    call('HDEL', K.workers, worker)
    call('ZADD', K.leases, now + SET_ASIDE_MS, worker)
  end
end

if now - (config.watched or 0) <= args.lease_ms * 0.6 and now >= tonumber(config.grace or 0) then
  for _, worker in ipairs(due(K.leases, now, 1)) do take_over(worker) end
end

local fire = {}

function fire.wake(x)
  if x.status == 'sleeping' then x = finish(x, 'completed', '') elseif x.status ~= 'delayed' and x.status ~= 'asking' then return end
  if x then enqueue(x) end
end

function fire.timeout(x)
  tick(x)
  if x.deadline and (x.run.paused or x.deadline > now) then
    return set_timer(x, 'timeout', math.max(x.deadline, x.run.paused and now + 1000 or 0))
  end
  x.overdue = x.deadline and true
  if x.overdue and x.status == 'suspended' then enqueue(x) end
end

function fire.request(q)
  charge(q)
  if q.status == 'open' and not is_doomed_request(q) then expire_request(q) end
end

local function fire_timer(timer)
  -- Firing one timer may clear or move another.
  if tonumber(call('ZSCORE', K.timers, timer) or math.huge) > now then return end
  call('ZREM', K.timers, timer)
  local key, kind, id = timer:match('(%S+) (%S+) (%S+)')
  local run = open_run(key)
  local record = run and load_record(run, kind == 'request' and 'q' or 'x', id)
  if record then fire[kind](record) end
end

for _, timer in ipairs(due(K.timers, now, 50)) do
  if allowance < 50 then break end -- The rest is left for cancelling.
  if not isolate('the timer ' .. timer, function() fire_timer(timer) end) then
    call('ZADD', K.timers, now + SET_ASIDE_MS, timer)
  end
end

for _, mailbox in ipairs(due(K.undelivered, now, 2)) do
  call('ZREM', K.undelivered, mailbox)
  if not isolate('the mailbox ' .. mailbox, function() deliver(mailbox) end) then
    call('ZADD', K.undelivered, now + SET_ASIDE_MS, mailbox)
  end
  more = true
end
for _, identity in ipairs(due(K.signal_ids, now - args.retention_ms, 200)) do call('ZREM', K.signal_ids, identity) end
for _, number in ipairs(due(K.untaken, now - args.retention_ms, 50)) do
  if not isolate('the signal ' .. number, function() discard_signal(number, 'expire_signal') end) then
    call('ZADD', K.untaken, now - args.retention_ms + SET_ASIDE_MS, number)
  end
end

for _, job in ipairs(due(K.reaping_later, now, 1)) do
  call('ZREM', K.reaping_later, job)
  call('LPUSH', K.reaping, job)
end
local budget = 200
while budget > 0 do
  local job = call('LINDEX', K.reaping, 0)
  if not job then break end
  if not isolate('the cancelling ' .. job, function() budget = reap_first(budget) - 2 end) then
    call('ZADD', K.reaping_later, now + SET_ASIDE_MS, call('LPOP', K.reaping))
    budget = 0
  end
end
more = more or budget <= 0

for _, key in ipairs(budget > 0 and due(K.ended, now - args.retention_ms, 50) or {}) do
  if not isolate('the expiry ' .. key, function() expire(key) end) then
    call('ZADD', K.ended, now - args.retention_ms + SET_ASIDE_MS, key)
  end
end
more = unindex() or more

local next_limit = sweep_limits(due)
local next_timer = call('ZRANGE', K.timers, 0, 0, 'WITHSCORES')[2] or next_limit
return reply({
  wait_ms = more and 0 or next_timer and math.max(math.min(next_timer, next_limit or next_timer) - now, 0),
  elected = elect(),
  roster = tonumber(call('HGET', K.upkeep, 'roster') or 0),
  alive = call('ZCOUNT', K.leases, now, '+inf'),
  failures = failures,
})
