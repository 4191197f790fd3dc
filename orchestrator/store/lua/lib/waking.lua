-- Who goes next under a limit. Only a bucket's first waiter is queued, and its claim stirs the bucket for the second.
-- It keeps its place until then, so the order holds, and nothing is set aside for an execution that may never run.
--include records messages permits waiters statuses

local wakes_left = 300

-- Gives true if the bucket's next waiter is to be looked at too, and otherwise when to look again, if ever.
local function wake_first(bucket)
  local PATIENCE_MS = 10000
  local group = call('ZRANGE', K.limit_groups .. bucket, 0, 0)[1]
  if not group then return end
  local member = call('ZRANGE', K.limit_waiters .. group, 0, 0)[1] or ''
  local x = try_load(member:match('(%S*) ?(%S*)'))
  if not x or x.waits ~= group then
    waiters.remove(group, member)
  elseif has_ended(x) or (x.queued_first and (is_halted(x.run) or now >= x.queued_first + PATIENCE_MS)) then
    waiters.leave(x) -- One that is queued stays so. If it is ever claimed, its ticket gives it its place again.
  elseif x.queued_first then
    return false, x.queued_first + PATIENCE_MS
  else
    local blocker, due
    if not permits.why_never(x) then blocker, due = waiters.blocker(x, bucket) end
    if blocker == bucket then return false, due end
    if blocker then
      waiters.file(group, blocker)
    else
      x.queued_first = now
      if x.status == 'delayed' then enqueue(x) end
    end
  end
  return true
end

local function wake_waiters()
  local bucket = next(stirred_buckets)
  while bucket do
    local more, due = true, now
    while more and wakes_left > 0 do
      more, due = wake_first(bucket)
      wakes_left = wakes_left - 1
    end
    if more or due then call('ZADD', K.limit_timers, due or now, bucket) else call('ZREM', K.limit_timers, bucket) end
    stirred_buckets[bucket] = nil
    bucket = next(stirred_buckets)
  end
end
