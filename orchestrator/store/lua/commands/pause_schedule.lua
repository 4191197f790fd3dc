#!lua flags=allow-oom
-- Pause a schedule, or with `next` resume it.
--include history schedules

local schedule = load_schedule(args.name)
if not schedule or schedule.revision ~= args.revision then return refuse('changed') end
if (not schedule.next) == (not args.next) then return reply({}) end
schedule.next, schedule.revision = args.next, call('INCR', K.sequence)
save_schedule(schedule)
audit(nil, args.next and 'resume_schedule' or 'pause_schedule', args.by, cjson.encode({subject = args.name}))
return reply({})
