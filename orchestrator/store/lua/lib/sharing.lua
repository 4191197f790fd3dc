-- Which run's backlog the next message comes from.
--
-- The runs that have a backlog for a queue stand in its line: by priority, the small before the large, and then by
-- time. A run that has had a message goes to the back. The large get every fourth turn, so that they never starve.
--include records messages permits statuses waking

local line_turns, turned_away = 0, 0

local function stand_in_line(run, queue, how)
  local large = run.total > 50 or run.backlog[queue] > 4
  line_turns = line_turns + 1
  local time = now * P.TICKS_PER_MS + math.floor(clock[2] % 1000 * P.TICKS_PER_MS / 1000) + line_turns
  call('ZADD', K.line .. queue, how, (2 * (P.PRIORITIES)[run.priority or 'normal'] + (large and 1 or 0)) * P.BAND + time, run.key)
end

-- What a limit would turn away needs no message.
local function send_next(run, queue)
  local id = call('ZRANGE', K.backlog .. run.key .. ':' .. queue, 0, 0)[1]
  local x = id and try_load(run.key, id)
  if not x then return false end
  if x.needs and turned_away < 100 and wait_for_limit(x, true) then
    turned_away = turned_away + 1
  else
    withdraw(x)
    send(x)
  end
  return true
end

-- A window may be thousands wide. Each claim comes here again.
local function fill_window(run, queue)
  for _ = 1, 250 do
    if not (run.backlog[queue] and has_window(run, queue) and not is_halted(run) and send_next(run, queue)) then return end
  end
end

local function next_in_line(queue)
  local key, score = unpack(call('ZRANGE', K.line .. queue, 0, 0, 'WITHSCORES'))
  local band = key and math.floor(score / P.BAND)
  if key and band % 2 == 0 and (clock[2] + line_turns) % 4 == 0 then
    return call('ZRANGEBYSCORE', K.line .. queue, (band + 1) * P.BAND, (band + 2) * P.BAND, 'LIMIT', 0, 1)[1] or key
  end
  return key
end

local function serve_line(queue)
  for _ = 1, 150 do
    local key = (not config.sharing or queue_has_room(queue)) and next_in_line(queue)
    if not key then return end
    local readable, run = pcall(open_run, key)
    local stays = readable and run and run.backlog[queue] and not is_halted(run)
    if stays and not config.sharing then fill_window(run, queue) end
    stays = stays and config.sharing and send_next(run, queue) and run.backlog[queue]
    if stays then stand_in_line(run, queue, 'XX') else call('ZREM', K.line .. queue, key) end
  end
end

-- Queue what limits now allow, and send what the queues have room for.
local function refill()
  repeat
    wake_waiters()
    for run in pairs(stirred_runs) do
      for queue in pairs(is_halted(run) and {} or run.backlog) do
        if config.sharing then stand_in_line(run, queue, 'NX') else fill_window(run, queue) end
        stirred_queues[queue] = true
      end
    end
    for queue in pairs(stirred_queues) do serve_line(queue) end
    stirred_queues, stirred_runs = {}, {}
  until not next(stirred_buckets)
end
