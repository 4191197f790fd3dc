-- A schedule's record. Python works out its times; a script moves it on only from the state that Python read.

local function load_schedule(name)
  local text = call('HGET', K.schedules, name)
  return text and cjson.decode(text)
end

local function save_schedule(schedule)
  call('HSET', K.schedules, schedule.name, cjson.encode(schedule))
  if schedule.next then call('ZADD', K.schedule_times, schedule.next, schedule.name) else call('ZREM', K.schedule_times, schedule.name) end
end

-- The schedule, unless it has been changed or moved on since `firing` was worked out.
local function still_due(firing)
  local schedule = load_schedule(firing.name)
  local same = schedule and schedule.revision == firing.revision and (not firing.was or schedule.next == firing.was)
  return same and schedule
end
