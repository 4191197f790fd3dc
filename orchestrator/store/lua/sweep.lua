#!lua flags=allow-oom
-- One bounded round of upkeep: dead workers, due timers, cancelling and expiry. Writes nothing if nothing is due.
-- In: worker, lease_ms, retention_ms.
-- Out: wait_ms until the next timer (0 if there is more to do); held, by this worker's slots; dropped scopes of state.

if now - (config.watched or 0) <= args.lease_ms * 0.6 and now >= tonumber(config.grace or 0) then
  for _, worker in ipairs(call('ZRANGEBYSCORE', K.LEASES, '-inf', now, 'LIMIT', 0, 5)) do dismiss(worker, true) end
end

local fire = {}

function fire.wake(x)
  if x.status == 'sleeping' then x = finish(x, 'completed', '') elseif x.status ~= 'delayed' then return end
  if x then enqueue(x) end
end

function fire.timeout(x)
  x.overdue = x.deadline and true
  if x.overdue and x.status == 'suspended' then enqueue(x) end
end

function fire.request(q)
  if q.status == 'open' and not doomed(load(q.run, q.execution)) then expire_request(q) end
end

for _, timer in ipairs(call('ZRANGEBYSCORE', K.TIMERS, '-inf', now, 'LIMIT', 0, 100)) do
  -- Firing one timer may clear or move another.
  if tonumber(call('ZSCORE', K.TIMERS, timer) or math.huge) <= now then
    call('ZREM', K.TIMERS, timer)
    local key, kind, id = timer:match('(%S+) (%S+) (%S+)')
    local run = open_run(key)
    local record = run and load_record(run, kind == 'request' and 'q' or 'x', id)
    if record then fire[kind](record) end
  end
end

local more = reap(400)

local dropped = {}
local expired = more and {} or call('ZRANGEBYSCORE', K.ENDED, '-inf', now - args.retention_ms, 'LIMIT', 0, 50)
for _, key in ipairs(expired) do
  local run = open_run(key)
  call('ZREM', K.ENDED, key)
  if run then
    index_run(run, 'ZREM', '')
    index_run(run, 'ZREM', run.status)
    call('UNLINK', run.hash, K.LOG .. key, K.GATE .. key, K.STATE .. 'r' .. key)
    for queue, size in pairs(run.backlog) do
      call('UNLINK', K.BACKLOG .. key .. ':' .. queue)
      add(backlog_changes, queue, -size)
    end
    if run.session == 'r' .. key then
      if run.artifacts then table.insert(dropped, run.session) end
    elseif call('HINCRBY', K.SESSIONS, run.session, -1) <= 0 then
      call('HDEL', K.SESSIONS, run.session)
      call('UNLINK', K.STATE .. run.session)
      table.insert(dropped, run.session)
    end
    runs[key] = nil
  end
end

local due = call('ZRANGE', K.TIMERS, 0, 0, 'WITHSCORES')[2]
return reply({
  wait_ms = (more or #expired == 50) and 0 or due and math.max(due - now, 0),
  held = call('HGETALL', K.HELD .. args.worker),
  dropped = dropped,
})
