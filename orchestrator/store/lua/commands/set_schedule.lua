#!lua
-- Create or change a schedule. Setting the same again does nothing, and the same timing keeps its next time.
--include history schedules

if not call('HGET', K.flows, args.flow) and call('EXISTS', K.flows) == 1 then return refuse('unknown') end
local schedule = load_schedule(args.name) or {name = args.name}
local same_work = schedule.flow == args.flow and schedule.digest == args.digest
local same_timing = schedule.timing == args.timing
if same_work and same_timing and schedule.overlap == args.overlap and (not schedule.next) == (not args.next) then
  return reply({})
end
schedule.next = args.next and (same_timing and schedule.next or args.next)
schedule.flow, schedule.digest, schedule.timing, schedule.overlap = args.flow, args.digest, args.timing, args.overlap
schedule.revision, schedule.problem = call('INCR', K.sequence), nil
-- Whoever chose what is done counts as its starter, and does not cease to because another moves its time.
if not same_work then schedule.by = args.by end
call('HSET', K.schedule_inputs, args.name, ARGV[args.input])
save_schedule(schedule)
audit(nil, 'set_schedule', args.by, args.detail)
return reply({})
