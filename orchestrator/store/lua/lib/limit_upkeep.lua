-- The sweep's part in limits and lines. Waiters that nothing can help for now cost it nothing.
--include records messages permits waiters statuses isolation

-- Whether a cancelled leaf below an ended parent may still be running.
local function still_acts_below(x)
  local run, found = x.run, x.run.reaping
  for id in pairs(run.stopping or {}) do
    local child = load(run, id)
    if child.status ~= 'running' then run.stopping[id] = nil end
    found = found or (run.stopping[id] and child.path:sub(1, #x.path + 1) == x.path .. '/')
  end
  if run.stopping and not next(run.stopping) then run.stopping = nil end
  return found
end

-- A lock covers the undoing of what was done under it.
local function is_being_undone(x)
  local link = x.to_undo and x.status ~= 'completed' and not has_ended(x.run) and x
  while link and not link.undoing do link = parent_of(link) end
  return link
end

-- A permit whose holder has ended, or is gone, or was moved by a worker of the first release, which knows no permits.
local function check_holder(member)
  local key, id = member:match('(%S+) (%S+)')
  local run = open_run(key)
  local x = run and load(run, id)
  if not x or not x.permit then
    permits.give_back(member)
  elseif x.journal and has_ended(x) and (still_acts_below(x) or is_being_undone(x)) then
    waiters.look_later(x, 100)
  elseif has_ended(x) or not (x.journal or x.status == 'running') then
    permits.free(x)
  end
  if x and x.status == 'held' and passes_gate(x, load(run, x.gate:match('^[^:]+'))) then enqueue(x) end
end

local function fire_limit_timer(member)
  call('ZREM', K.limit_timers, member)
  if member:find(' ') then check_holder(member) else stirred_buckets[member] = true end
end

local function forget_bucket(bucket)
  local latest = call('ZRANGE', K.limit_spent .. bucket, -1, -1, 'WITHSCORES')[2]
  local needed = math.max(latest and latest + permits.rule(bucket).window or 0, permits.number('held ' .. bucket))
  if needed > now then return call('ZADD', K.limit_expiry, needed, bucket) end
  call('ZREM', K.limit_expiry, bucket)
  call('HDEL', K.limit_counts, 'spent ' .. bucket, 'held ' .. bucket)
  call('UNLINK', K.limit_spent .. bucket)
end

-- `due` is the sweep's. Gives the time at which there is more to do, if any.
local function sweep_limits(due)
  for field in pairs(config) do -- In case the claim that would have moved a line on never came.
    local queue = field:match('^slots (.+)')
    if queue and call('EXISTS', K.line .. queue) == 1 then isolate('the line of ' .. queue, function() stirred_queues[queue] = true end) end
  end
  local after = call('HGET', K.upkeep, 'buckets after')
  if after then
    local buckets = call('ZRANGEBYLEX', K.limit_blocking, '(' .. after, '+', 'LIMIT', 0, 30)
    for _, bucket in ipairs(buckets) do call('ZADD', K.limit_timers, now, bucket) end
    if buckets[30] then call('HSET', K.upkeep, 'buckets after', buckets[30]) else call('HDEL', K.upkeep, 'buckets after') end
  end
  for _, member in ipairs(due(K.limit_timers, now, 30)) do
    if not isolate('the limit timer ' .. member, function() fire_limit_timer(member) end) then
      call('ZADD', K.limit_timers, now + SET_ASIDE_MS, member)
    end
  end
  for _, member in ipairs(call('HRANDFIELD', K.permits, 2)) do
    if try_load(member:match('(%S+) (%S+)')) ~= nil then isolate('the permit ' .. member, function() check_holder(member) end) end
  end
  for _, bucket in ipairs(due(K.limit_expiry, now, 50)) do forget_bucket(bucket) end
  return after and now or tonumber(call('ZRANGE', K.limit_timers, 0, 0, 'WITHSCORES')[2])
end
