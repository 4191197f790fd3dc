#!lua flags=allow-oom
-- One bounded round of upkeep: dead workers, due timers, cancelling and expiry. Writes nothing if nothing is due.
--include records history messages saving scheduling requests endings releasing

if now - (config.watched or 0) <= args.lease_ms * 0.6 and now >= tonumber(config.grace or 0) then
  for _, worker in ipairs(call('ZRANGEBYSCORE', K.leases, '-inf', now, 'LIMIT', 0, 5)) do dismiss(worker, true) end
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

for _, timer in ipairs(call('ZRANGEBYSCORE', K.timers, '-inf', now, 'LIMIT', 0, 100)) do
  -- Firing one timer may clear or move another.
  if tonumber(call('ZSCORE', K.timers, timer) or math.huge) <= now then
    call('ZREM', K.timers, timer)
    local key, kind, id = timer:match('(%S+) (%S+) (%S+)')
    local run = open_run(key)
    local record = run and load_record(run, kind == 'request' and 'q' or 'x', id)
    if record then fire[kind](record) end
  end
end

local more = reap(400)

local dropped = {}
local expired = more and {} or call('ZRANGEBYSCORE', K.ended, '-inf', now - args.retention_ms, 'LIMIT', 0, 50)
for _, key in ipairs(expired) do
  local run = open_run(key)
  call('ZREM', K.ended, key)
  if run then
    index_run(run, 'ZREM', '')
    index_run(run, 'ZREM', run.status)
    call('UNLINK', run.hash, K.log .. key, K.gate .. key, K.state .. 'r' .. key)
    for queue, size in pairs(run.backlog) do
      call('UNLINK', K.backlog .. key .. ':' .. queue)
      add(backlog_changes, queue, -size)
    end
    if run.session == 'r' .. key then
      if run.artifacts then dropped[run.session] = true end
    elseif call('HINCRBY', K.sessions, run.session, -1) <= 0 then
      call('HDEL', K.sessions, run.session)
      call('UNLINK', K.state .. run.session)
      dropped[run.session] = true
    end
    runs[key] = nil
  end
end

local held, flat = {}, call('HGETALL', K.held .. args.worker)
for i = 1, #flat, 2 do held[flat[i]] = flat[i + 1] end
local due = call('ZRANGE', K.timers, 0, 0, 'WITHSCORES')[2]
return save_and_reply({
  wait_ms = (more or #expired == 50) and 0 or due and math.max(due - now, 0),
  held = held,
  dropped = dropped,
})
