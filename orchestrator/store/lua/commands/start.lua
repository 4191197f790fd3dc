#!lua
-- Start a run, or find the one that has this id. Refused when Redis is full.
--include records state history saving lifecycle labels archiving statuses schedules

local existing = open_run(args.key)
if existing then
  if existing.erased then return refuse('used') end
  if existing.id ~= args.id or existing.flow ~= args.flow or existing.digest ~= args.digest then
    return refuse('taken', existing.flow)
  end
  return reply({created = false})
end
local used = config.archive and call('HGET', K.used, args.key)
if used then return used == start_digest(args.flow, args.digest) and reply({created = false}) or refuse('used') end
for name in pairs(args.labels or {}) do
  if call('SISMEMBER', K.sensitive, name) == 1 then return refuse('sensitive', name) end
end
local schedule = args.firing and still_due(args.firing)
if args.firing and not schedule then return refuse('changed') end
local latest = schedule and schedule.overlap == 'skip' and schedule.latest and open_run(schedule.latest)
if latest and not has_ended(latest) then return refuse('overlap', latest.id) end
local announced = call('HGET', K.flows, args.flow)
if not announced and call('EXISTS', K.flows) == 1 then return refuse('unknown') end
if announced and announced:sub(1, 10) == '{"problem"' and call('ZCOUNT', K.leases, now, '+inf') > 0 then
  return refuse('problem', cjson.decode(announced).problem)
end

if not config.format then call('HSET', K.config, 'format', P.FORMAT) end
local run = adopt_run(args.key, {
  id = args.id, flow = args.flow, nonce = args.nonce, digest = args.digest, created = now, order = call('INCR', K.sequence),
  session = args.session, user = args.user, by = args.by, starter = args.starter, total = 1, sent = {}, backlog = {},
  priority = args.priority, other_starters = args.other_starters,
  session_id = args.session_id, user_id = args.user_id, seeded = args.state and true,
})
index_run(run, 'ZADD', '')
run.labels = args.labels
for name, value in pairs(args.labels or {}) do index_label('ZADD', run, nil, name, value) end
set_run_status(run, 'running')
if args.session ~= 'r' .. args.key then call('HINCRBY', K.sessions, args.session, 1) end
write_state(run, args.state)
put(run, 'i' .. P.ROOT, ARGV[args.input])
put(run, 's' .. args.spec_id, args.spec)
local root = adopt(run, 'x' .. P.ROOT, P.ROOT, {
  name = args.flow, path = args.flow .. '@1', spec = args.spec_id, queue = P.DEFAULT_QUEUE, depth = 0, generation = 1,
  attempt = 1, created = now,
})
if args.at and args.at > now then
  run.starts_at = args.at
  delay(root, args.at - now)
else
  launch(root)
end
if schedule then
  schedule.latest, schedule.latest_id, schedule.problem = args.key, args.id, nil
  schedule.next = args.firing.next or schedule.next
  save_schedule(schedule)
end
audit(run, 'start', args.by, schedule and cjson.encode({subject = schedule.name, triggered = not args.firing.was}))
return save_and_reply({created = true})
