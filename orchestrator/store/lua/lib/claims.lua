-- From a message to a lease.
--include records history messages statuses undoing lifecycle leases

-- Gives true if x is to run now. A message for anything but a queued execution is a stale hint.
local function may_run(x, sent)
  if not x or x.status ~= 'queued' then return false end
  -- Queues are first in, first out: whatever was sent before this message and is still unclaimed may be lost.
  local mark = 'claimed ' .. x.queue
  if sent > (config[mark] or 0) + 500 then
    config[mark] = sent
    call('HSET', K.config, mark, sent)
  end
  if doomed(x) then
    cancel(x)
  elseif x.undone and not x.parent then -- A client of the first release has retried the run.
    log(x.run, 'warning', x.id, 'The run is not retried, because that would build on work that was undone.')
    close(x, 'failed')
    conclude(x.run)
  elseif is_halted(x.run) then
    withdraw(x)
    offer(x)
  elseif x.reap then
    delay(x, 50) -- Its last attempt's children are still being cancelled.
  elseif is_suspect(x) and has_suspect() then
    delay(x, 500)
  else
    return not (x.needs and wait_for_limit(x))
  end
end

-- A lease that stands for a message is a Celery task of its own.
local function as_task(x, header)
  local parent = parent_of(x)
  header.parent_task = parent and parent.sends or 1
  return header
end
