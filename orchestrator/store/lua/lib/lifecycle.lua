-- Launching, closing, cancelling and reviving executions. results.lua tells their parents.
--include records timers statuses requests undoing

-- Cancelling is done in bounded rounds by `reap`. Until then `doomed` keeps the descendants from acting.
local function cancel_children(x)
  if not x.open and not x.closing then return end
  if not x.reap then
    add(x.run, 'reaping', 1)
    call('LPUSH', K.reaping, x.run.key .. ' ' .. x.id)
  end
  x.reap = 1
end

local function doomed(x)
  if has_ended(x.run) then return true end
  local link = x.run.reaping and parent_of(x)
  while link do
    if link.reap then return true end
    link = parent_of(link)
  end
  return false
end

-- Whether a request can no longer be answered, though reaping has yet to close it.
local function is_doomed_request(q)
  local x = q.run.reaping and load(q.run, q.execution)
  return has_ended(q.run) or x and (x.reap and x.closing or doomed(x))
end

local function close(x, status)
  set_status(x, status)
  stop_clock(x)
  set_load(x, nil)
  x.closing = close_requests(x, 1)
  cancel_children(x)
  x.ended, x.cancelled, x.need = now, nil, nil
  if x.acting then come_to_rest(x) end
  x.acting = nil
  if not x.delay then add(x.run, 'finished', 1) end
  local parent = parent_of(x)
  if parent then add(parent, 'open', -1) end
  return parent
end

-- A running leaf is only marked, so that a payment that it does make is recorded. A new call takes `cancelled` away and
-- leaves `interrupt`: unless the leaf completes, it starts over, whether or not it had noticed by then.
local function cancel(x)
  if has_ended(x) then return end
  if x.status == 'running' and not x.journal then
    x.cancelled, x.interrupt = true, true
    if x.run.locks then
      x.run.stopping = x.run.stopping or {}
      x.run.stopping[x.id] = true
    end
    close_requests(x, 1)
    return
  end
  settle(close(x, 'cancelled'))
end

-- Work on the first job of the list, if there is one. Gives what is left of the budget.
local function reap_first(budget)
  local job = call('LINDEX', K.reaping, 0)
  if not job then return end
  local key, id = job:match('(%S+) (%S+)')
  local run = open_run(key)
  local x = run and load(run, id)
  if x and x.closing then
    x.closing = close_requests(x, x.closing)
    if x.closing then return 0 end
  end
  while x and x.reap and x.open and x.reap <= x.children do
    local field = 'x' .. get(run, 'k' .. id .. ':' .. x.reap)
    x.reap = x.reap + 1
    local loaded, child = run.records[field], load(run, field:sub(2))
    if has_ended(child) then run.records[field] = loaded else cancel(child) end
    budget = allowance > 0 and budget - 1 or 0
    if budget <= 0 or call('LINDEX', K.reaping, 0) ~= job then return budget end
  end
  call('LPOP', K.reaping)
  if x and x.reap then
    x.reap = nil
    add(run, 'reaping', -1)
  end
  return budget - 1
end

local function reap(budget)
  while budget and budget > 0 do budget = reap_first(budget) end
end

local function append(x, entry)
  put(x.run, 'j' .. x.id .. ':' .. add(x, 'journal', 1), entry)
end

local function next_generation(x, attempt)
  x.generation, x.attempt, x.said = x.generation + 1, attempt, nil
  stop_clock(x)
end

local function launch(x)
  local parent = parent_of(x)
  if parent then add(parent, 'open', 1) end
  if not x.delay then return enqueue(x) end
  set_status(x, 'sleeping')
  set_timer(x, 'wake', now + x.delay)
end

local function revive(x)
  next_generation(x, 1)
  x.ended, x.losses = nil, nil
  if not x.delay then add(x.run, 'finished', -1) end
  if x.status == 'failed' then x.retries, x.revived = (x.retries or 0) + 1, true end
  launch(x)
end
