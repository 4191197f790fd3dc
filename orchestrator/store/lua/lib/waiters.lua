-- Executions that wait for a limit.
--
-- Those that need the same buckets form a group, in order of priority and then of coming. A group is filed under the
-- one bucket that holds up its first, and moves as one. So a key that is full holds up no other.
--include records permits

local waiters = {}

-- A holder is first, since others may be waiting for it to end.
function waiters.rank(x) return (x.permit and 0 or (P.PRIORITIES)[x.run.priority or 'normal']) * P.BAND + x.ticket end

-- The bucket that holds x up, if any: `first` before the others. Also gives the time, if any, that may change that.
function waiters.blocker(x, first)
  local found, found_due
  for bucket, cost in permits.needs(x) do
    if not found or bucket == first then
      local ahead = call('ZRANGE', K.limit_groups .. bucket, 0, 0, 'WITHSCORES')[2]
      local blocks, due = ahead and tonumber(ahead) < waiters.rank(x), nil
      if not blocks then blocks, due = permits.is_full(x, bucket, tonumber(cost)) end
      if blocks then found, found_due = bucket, due end
    end
  end
  return found, found_due
end

-- Put a group under `bucket`, or with none leave it where it is. Call whenever its first has changed.
function waiters.file(group, bucket)
  local before, rank = call('HGET', K.limit_filed, group), call('ZRANGE', K.limit_waiters .. group, 0, 0, 'WITHSCORES')[2]
  bucket = rank and (bucket or before)
  if before and before ~= bucket then
    call('ZREM', K.limit_groups .. before, group)
    if call('EXISTS', K.limit_groups .. before) == 0 then call('ZREM', K.limit_blocking, before) end
    stirred_buckets[before] = true
  end
  if not bucket then return call('HDEL', K.limit_filed, group) end
  if before ~= bucket then
    call('HSET', K.limit_filed, group, bucket)
    call('ZADD', K.limit_blocking, 0, bucket)
  end
  if call('ZADD', K.limit_groups .. bucket, 'CH', rank, group) == 1 then stirred_buckets[bucket] = true end
end

function waiters.count(group, amount)
  for name in group:gmatch('([^ :]+):') do permits.add('waiting ' .. name, amount) end
end

function waiters.join(x, bucket)
  x.waits = x.needs:gsub('=%S+', '')
  waiters.count(x.waits, call('ZADD', K.limit_waiters .. x.waits, waiters.rank(x), member_of(x)))
  waiters.file(x.waits, call('HGET', K.limit_filed, x.waits) or bucket)
end

function waiters.remove(group, member)
  waiters.count(group, -call('ZREM', K.limit_waiters .. group, member))
  waiters.file(group)
end

function waiters.leave(x)
  waiters.remove(x.waits, member_of(x))
  x.waits, x.queued_first = nil, nil
end

-- The bucket for which x has to wait, if any. With `early`, x is only being queued: then whatever admits one at a time
-- is waited for even while it is free, so that no race between workers changes the order.
function waiters.must_wait(x, early)
  x.ticket, x.turn = x.ticket or call('INCR', K.sequence), x.turn or add(x.run, 'turn', 1)
  if permits.has_begun(x) or (early and x.queued_first) then return end
  if x.permit and not x.journal then permits.free(x) end -- A worker of the first release has ended its lease.
  x.unfit = permits.why_never(x)
  if x.unfit then return end
  local blocker = waiters.blocker(x)
  if blocker or not early then return blocker end
  for bucket, cost in permits.needs(x) do
    local rule = permits.rule(bucket)
    if rule.concurrency == 1 or (rule.rate and rule.rate < 2 * cost) then return bucket end
  end
end

-- Whether x or an ancestor below `top` holds a permit, and whether anything waits for that.
function waiters.depend_on(x, top)
  local link, holds = x, false
  while link ~= top do
    for bucket in (link.permit and link.needs or ''):gmatch('(%S+)=') do
      if call('EXISTS', K.limit_groups .. bucket) == 1 then return true, true end
      holds = true
    end
    link = parent_of(link)
  end
  return holds, false
end

function waiters.look_later(x, ms) call('ZADD', K.limit_timers, now + ms, member_of(x)) end

-- Every change of status passes here, so every way of ending gives the permit back.
function waiters.moved(x, before)
  if x.waits and x.status ~= 'queued' then waiters.leave(x) end
  if x.status == 'running' then
    if before == 'queued' and not x.unfit and not permits.has_begun(x) then permits.take(x) end
  elseif x.permit and not x.journal then
    permits.free(x)
  elseif x.permit and has_ended(x) then
    local may_be_undone = x.to_undo and x.status ~= 'completed'
    if x.open or x.run.stopping or x.run.reaping or may_be_undone then waiters.look_later(x, 0) else permits.free(x) end
  end
end

-- Have the sweep look at every bucket that has waiters.
function waiters.look_at_all() call('HSET', K.upkeep, 'buckets after', '') end
