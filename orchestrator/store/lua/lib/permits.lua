-- What a limit allows, and what has been taken of it. A bucket is a limit for one key, and is written "name:key".
-- A permit is taken with the lease, so one that is not running, or no parent that has begun, holds nothing.
--include records

local permits = {rules = {}}
local stirred_buckets = {} -- Those whose waiters are to be looked at before the script ends.

local function member_of(x) return x.run.key .. ' ' .. x.id end

-- The declaration, under what an operator has set. `window` allows for the way from a lease to its body.
function permits.rule(bucket)
  local name = bucket:match('^[^:]+')
  if not permits.rules[name] then
    local stored = cjson.decode(call('HGET', K.limits, name) or '{}')
    local rule = stored.declared or {per_ms = 1000}
    for field, value in pairs(stored.set or {}) do rule[field] = value end
    rule.name, rule.window = name, rule.per_ms + math.min(math.floor(rule.per_ms / 50), 50)
    permits.rules[name] = rule
  end
  return permits.rules[name]
end

-- A limit that is built inside a parent is in no worker's announcement, so a turn brings its declaration.
function permits.declare(declarations)
  for name, declared in pairs(declarations) do
    local stored = cjson.decode(call('HGET', K.limits, name) or '{}')
    if not stored.announced then
      stored.declared, stored.retired = declared, nil
      call('HSET', K.limits, name, cjson.encode(stored))
      permits.rules[name] = nil
    end
  end
end

function permits.add(field, amount)
  if call('HINCRBY', K.limit_counts, field, amount) <= 0 then call('HDEL', K.limit_counts, field) end
end

function permits.number(field) return tonumber(call('HGET', K.limit_counts, field) or 0) end

-- Change the sum of a bucket's costs, after its entries have changed.
function permits.spend(bucket, amount)
  local field = 'spent ' .. bucket
  local spent = call('EXISTS', K.limit_spent .. bucket) == 1 and permits.number(field) + amount or 0
  if spent > 0 then call('HSET', K.limit_counts, field, spent) else call('HDEL', K.limit_counts, field) end
  return spent
end

-- When to look again whether `cost` fits the rate. Nothing if it does now.
function permits.rate_allows_at(bucket, rule, cost)
  local key, most = K.limit_spent .. bucket, rule.rate * (1 + 1e-13) - cost
  local past, freed = call('ZRANGEBYSCORE', key, '-inf', now - rule.window, 'LIMIT', 0, 30), 0
  for _, entry in ipairs(past) do freed = freed + entry:match('%S+$') end
  if past[1] then call('ZREM', key, unpack(past)) end
  local spent = past[1] and permits.spend(bucket, -freed) or permits.number('spent ' .. bucket)
  if spent <= most then return end
  return (call('ZRANGE', key, 0, 0, 'WITHSCORES')[2] or now) + rule.window
end

-- Whether the bucket has no room for x, and the time, if any, that may change that. A holder needs only the rate.
function permits.is_full(x, bucket, cost)
  local rule = permits.rule(bucket)
  if rule.paused then return true end
  if rule.concurrency and not x.permit and permits.number('running ' .. bucket) >= rule.concurrency then return true end
  local held = permits.number('held ' .. bucket)
  local due = held > now and held or rule.rate and permits.rate_allows_at(bucket, rule, cost)
  return due ~= nil, due
end

function permits.needs(x) return x.needs:gmatch('(%S+)=(%S+)') end

-- A parent that goes on with an attempt needs nothing more.
function permits.has_begun(x) return x.journal and x.permit == x.generation and not x.stamp end

-- An undo works under the locks of its step's ancestors.
function permits.above(x) return parent_of(x.undoes and load(x.run, x.undoes) or x) end

-- Why no wait could ever help x, if that is so.
function permits.why_never(x)
  for bucket, cost in permits.needs(x) do
    local rule, above, link = permits.rule(bucket), 0, permits.above(x)
    if rule.rate and tonumber(cost) > rule.rate then
      return string.format('costs %s, but the limit %s allows only %.14g in %.14g s. Split the work or raise the rate',
        cost, rule.name, rule.rate, rule.per_ms / 1000)
    end
    while link and rule.concurrency and x.run.locks do
      if link.permit and (' ' .. link.needs):find(' ' .. bucket .. '=', 1, true) then above = above + 1 end
      if above >= rule.concurrency then
        return string.format('would wait for ever for the limit %s, which its own ancestor %s holds. Put the limit ' ..
          'on only one of them', rule.name, link.name)
      end
      link = permits.above(link)
    end
  end
end

function permits.count_holder(buckets, amount)
  for bucket, name in buckets:gmatch('(([^ :]+):[^ =]*)') do
    permits.add('running ' .. bucket, amount)
    permits.add('running ' .. name, amount)
    if amount < 0 then stirred_buckets[bucket] = true end
  end
end

function permits.give_back(member)
  local needs = call('HGET', K.permits, member)
  if not needs then return end
  call('HDEL', K.permits, member)
  permits.count_holder(needs, -1)
end

function permits.free(x)
  x.permit = nil
  permits.give_back(member_of(x))
end

-- Count x's costs from now, under a new stamp.
function permits.charge(x)
  x.stamp, x.begin_within = string.format('%d.%d', x.ticket, add(x, 'stamps', 1)), nil
  for bucket, cost in permits.needs(x) do
    local rule = permits.rule(bucket)
    if rule.rate and tonumber(cost) > 0 then
      call('ZADD', K.limit_spent .. bucket, now, x.stamp .. ' ' .. cost)
      call('ZADD', K.limit_expiry, 'NX', now + rule.window, bucket)
      permits.spend(bucket, cost)
      x.begin_within = math.min(x.begin_within or math.huge, math.ceil(rule.per_ms / 10))
    end
  end
end

function permits.take(x)
  if call('HSETNX', K.permits, member_of(x), x.needs) == 1 then permits.count_holder(x.needs, 1) end
  x.permit = x.generation
  permits.charge(x)
end

function permits.refund(x)
  for bucket, cost in permits.needs(x) do
    if call('ZREM', K.limit_spent .. bucket, x.stamp .. ' ' .. cost) == 1 then
      permits.spend(bucket, -cost)
      stirred_buckets[bucket] = true
    end
  end
end

-- Count a holder's costs from now instead. False, and they are not counted at all, if they no longer fit.
function permits.recount(x)
  permits.refund(x)
  for bucket, cost in permits.needs(x) do
    if permits.is_full(x, bucket, tonumber(cost)) then return false end
  end
  permits.charge(x)
  return true
end

-- The lease ends, and its worker knows that it began no body under it. So it costs nothing.
function permits.unused(x)
  if x.begin_within then permits.after_turn(x, {}) end
end

-- Count the cost from when the body really began, or not at all if it did not. Heed an error's `retry_after`.
function permits.after_turn(x, turn)
  if x.journal or turn.note then x.run.locks = true end
  x.begin_within = nil
  if turn.outcome == 'more' then return end
  for bucket, cost in permits.needs(x) do
    if x.stamp and turn.began_ms then
      call('ZADD', K.limit_spent .. bucket, 'XX', 'GT', now - turn.began_ms, x.stamp .. ' ' .. cost)
    end
    if turn.hold_ms and now + turn.hold_ms > permits.number('held ' .. bucket) then
      call('HSET', K.limit_counts, 'held ' .. bucket, now + turn.hold_ms)
      call('ZADD', K.limit_expiry, 'NX', now + turn.hold_ms, bucket)
    end
  end
  if x.stamp and not turn.began_ms then
    permits.refund(x)
    x.permit = 0
  end
  x.stamp, x.unfit = nil, nil
end
