-- An execution's status and load (see protocol/statuses.py), and its place under its parent.
--include records timers messages waiters

local MOVES = P.MOVES

local function set_status(x, status)
  local before = x.status or 'new'
  if not MOVES[before]:find(' ' .. status .. ' ', 1, true) then error(x.path .. ' cannot go from ' .. before .. ' to ' .. status) end
  if before == 'queued' then
    withdraw(x)
  elseif before == 'delayed' or before == 'sleeping' then
    clear_timer(x, 'wake')
    if x.mailbox and call('ZREM', K.waits .. x.run.key, x.id) == 1 then
      call('ZREM', K.listeners .. x.mailbox, x.run.key .. ' ' .. x.id)
      add(x.run, 'waits', -1)
    end
  elseif before == 'held' then
    call('ZREM', K.gate .. x.run.key, x.gate)
    add(load(x.run, x.gate:match('^[^:]+')), 'held', -1)
    x.gate = nil
  elseif before == 'running' then
    x.token, x.interrupt = nil, nil
  end
  add(x.run, 'active', (KINDS[status] == 'active' and 1 or 0) - (KINDS[before] == 'active' and 1 or 0))
  x.status = status
  if x.needs then waiters.moved(x, before) end
end

-- A parent's timeout runs while it is busy and its run is not paused.
local function tick(x)
  local run = x.run
  if x.time_left and (run.paused or run.paused_for) then
    local paused_for = (run.paused_for or 0) + now - (run.paused or now)
    if x.deadline and paused_for > (x.paused_for or 0) then
      x.deadline = x.deadline + paused_for - (x.paused_for or 0)
      set_timer(x, 'timeout', x.deadline)
    end
    x.paused_for = paused_for
  end
  if x.time_left and x.load == P.BUSY and not x.deadline then
    x.deadline = now + x.time_left
    set_timer(x, 'timeout', x.deadline)
  elseif x.deadline and not (x.time_left and x.load == P.BUSY) then
    x.time_left = x.time_left and math.max(x.deadline - now, 0)
    x.deadline = nil
    clear_timer(x, 'timeout')
  end
end

local function stop_clock(x)
  x.time_left, x.overdue = nil, nil
  tick(x)
end

local function set_load(x, load)
  local parent = parent_of(x)
  if parent and x.load then add(parent, x.load, -1) end
  if parent and load then add(parent, load, 1) end
  x.load = load
  tick(x)
end

-- True if a limit holds x up. It is then delayed until waking.lua comes to it.
local function wait_for_limit(x, early)
  local bucket = waiters.must_wait(x, early)
  if not bucket then return false end
  set_status(x, 'delayed')
  waiters.join(x, bucket)
  return true
end

-- What holds a permit that others wait for needs no place under `parent`: they may have all the places.
local function passes_gate(x, parent)
  if not x.run.locks then return false end
  local holds, awaited = waiters.depend_on(x, parent)
  if holds and not awaited then waiters.look_later(x, 1000) end
  return awaited
end

-- Queue x, once it and every waiting ancestor have a place. `left` is the parent whose gate it has just left.
local function enqueue(x, left)
  local rising, link = {}, x
  while link and link.load ~= P.BUSY do
    local parent = parent_of(link)
    local is_full = parent and parent.limit and parent ~= left and (parent.held or (parent.busy or 0) >= parent.limit)
    if is_full and not passes_gate(x, parent) then
      set_status(x, 'held')
      x.gate = string.format('%s:%d%012d:%s', parent.id, link.load and 0 or 1, add(x.run, 'turn', 1), x.id)
      call('ZADD', K.gate .. x.run.key, 0, x.gate)
      return add(parent, 'held', 1)
    end
    rising[#rising + 1] = link
    link = parent
  end
  local parent = not x.started and parent_of(x)
  for _, risen in ipairs(rising) do set_load(risen, P.BUSY) end
  if not (x.needs and wait_for_limit(x, true)) then
    set_status(x, 'queued')
    offer(x, parent and (parent.wide or (parent.open or 0) > 16))
  end
  -- An ancestor that waited at a gate for itself now has its place.
  for _, risen in ipairs(rising) do
    if risen.status == 'held' then enqueue(risen) end
  end
end

-- Call when a suspended parent's children have changed: fill free places, and let it wait if only people are left.
local function settle(parent)
  while parent and parent.status == 'suspended' do
    for _ = 1, 500 do
      if not parent.held or (parent.busy or 0) >= parent.limit then break end
      local first = call('ZRANGEBYLEX', K.gate .. parent.run.key, '[' .. parent.id .. ':', '(' .. parent.id .. ';', 'LIMIT', 0, 1)
      enqueue(load(parent.run, first[1]:match('[^:]+$')), parent)
    end
    if parent.busy or not parent[P.WAITING] or parent.load ~= P.BUSY then return end
    set_load(parent, P.WAITING)
    parent = parent_of(parent)
  end
end

local function delay(x, ms)
  set_status(x, 'delayed')
  set_timer(x, 'wake', now + ms)
end
