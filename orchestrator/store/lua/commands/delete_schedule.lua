#!lua flags=allow-oom
-- Remove a schedule. Its runs go on.
--include history

if call('HDEL', K.schedules, args.name) == 1 then
  call('HDEL', K.schedule_inputs, args.name)
  call('ZREM', K.schedule_times, args.name)
  audit(nil, 'delete_schedule', args.by, cjson.encode({subject = args.name}))
end
return reply({})
