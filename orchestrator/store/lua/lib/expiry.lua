-- Delete an ended run whose retention has passed.
--include records history messages

-- Gives the scope of state whose artifacts are to go, if any.
local function expire(key)
  local run = open_run(key)
  call('ZREM', K.ended, key)
  if not run then return end
  index_run(run, 'ZREM', '')
  index_run(run, 'ZREM', run.status)
  local keys, dropped = {run.hash, K.log .. key, K.gate .. key, K.state .. 'r' .. key}, nil
  for queue, size in pairs(run.backlog) do
    table.insert(keys, K.backlog .. key .. ':' .. queue)
    add(backlog_changes, queue, -size)
  end
  if run.session == 'r' .. key then
    dropped = run.artifacts and run.session
  elseif call('HINCRBY', K.sessions, run.session, -1) <= 0 then
    call('HDEL', K.sessions, run.session)
    table.insert(keys, K.state .. run.session)
    dropped = run.session
  end
  runs[key] = nil
  call('UNLINK', unpack(keys))
  return dropped
end
