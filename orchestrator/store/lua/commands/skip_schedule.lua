#!lua flags=allow-oom
-- Move a schedule past a due time that starts no run, and say why.
--include history schedules

local schedule = still_due(args.firing)
if not schedule then return refuse('changed') end
schedule.next, schedule.problem = args.firing.next, args.reason
save_schedule(schedule)
audit(nil, 'skip_schedule', nil, cjson.encode({subject = schedule.name, why = args.reason}))
return reply({})
