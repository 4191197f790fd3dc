-- Delete an ended run, when its retention has passed or it is erased.
--include records history messages labels archiving

-- Gives the scope of state whose artifacts are to go, if any.
local function remove_run(run)
  local key = run.key
  local keys, dropped = {K.log .. key, K.gate .. key, K.waits .. key, K.state .. 'r' .. key}, nil
  for queue, size in pairs(run.backlog) do
    table.insert(keys, K.backlog .. key .. ':' .. queue)
    change_backlog(run, queue, -size)
  end
  if run.session == 'r' .. key then
    dropped = run.artifacts and run.session
  elseif call('HINCRBY', K.sessions, run.session, -1) <= 0 then
    call('HDEL', K.sessions, run.session)
    table.insert(keys, K.state .. run.session)
    dropped = run.session
  end
  runs[key] = nil
  discard(run)
  call('UNLINK', unpack(keys))
  return dropped
end

local function expire(key)
  local run = open_run(key)
  if run and keep_for_archive(key, run.ended) then return end
  call('ZREM', K.ended, key)
  if not run then return end
  index_run(run, 'ZREM', '')
  index_run(run, 'ZREM', run.status)
  if config.archive then call('HSETNX', K.archive, 'partial', 1) end
  local scope = remove_run(run)
  if scope then call('ZADD', K.unwanted, now, scope) end
end
