-- For a script that works on many runs: each item takes effect whole or not at all, and fails alone.
--
-- Redis keeps what a script wrote before an error, so each write notes how to revert it. Every command that an item
-- may write with is in `reverting`, except DEL, UNLINK and RENAME, after which an item must do nothing that can fail.
--include records messages permits saving

local SET_ASIDE_MS = 60000
local failures = {}
local reverts, reverting = {}, {}

local function on_failure(...) reverts[#reverts + 1] = {...} end

local function keep_field(key, field)
  local before = redis.call('HGET', key, field)
  if before then on_failure('HSET', key, field, before) else on_failure('HDEL', key, field) end
end

local function keep_score(key, member)
  local before = redis.call('ZSCORE', key, member)
  if before then on_failure('ZADD', key, before, member) else on_failure('ZREM', key, member) end
end

local function each_of(keep, step)
  return function(key, ...)
    local names = {...}
    for n = 1, #names, step do keep(key, names[n]) end
  end
end

reverting.HSET, reverting.HDEL, reverting.ZREM = each_of(keep_field, 2), each_of(keep_field, 1), each_of(keep_score, 1)
reverting.HSETNX, reverting.HINCRBY = keep_field, keep_field
function reverting.ZADD(key, ...) keep_score(key, (select(-1, ...))) end
function reverting.ZPOPMIN(key) keep_score(key, redis.call('ZRANGE', key, 0, 0)[1] or '') end

local function revertibly(command, key, ...)
  if reverting[command] then reverting[command](key, ...) end
  local result = redis.call(command, key, ...)
  if command == 'LPUSH' then on_failure('LPOP', key, select('#', ...)) end
  if command == 'RPUSH' then on_failure('RPOP', key, select('#', ...)) end
  if command == 'LPOP' and result then on_failure('LPUSH', key, result) end
  if command == 'XADD' then on_failure('XDEL', key, result) end
  return result
end

-- Do `action` and save its records. False if it failed, and `failures` then says why.
local function isolate(what, action)
  call = revertibly
  local done, problem = pcall(function()
    action()
    save_and_reply({})
  end)
  call = redis.call
  if not done then
    for n = #reverts, 1, -1 do call(unpack(reverts[n])) end
    failures[what] = type(problem) == 'table' and problem.err or tostring(problem)
  end
  stirred_buckets, stirred_runs, stirred_queues, unposted, sizes = {}, {}, {}, {}, {}
  reverts, runs, backlog_changes = {}, {}, {}
  return done
end
