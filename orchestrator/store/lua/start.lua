#!lua
-- Start a run, or find the one that has this id. Refused when Redis is full.
-- In: key, id, flow, nonce, digest (of the input), input, spec, spec_id, session, user, state, by, starter.
-- Out: created.

local existing = open_run(args.key)
if existing then
  if existing.id ~= args.id or existing.flow ~= args.flow or existing.digest ~= args.digest then
    return refuse('taken', existing.flow)
  end
  return {cjson.encode({created = false})}
end
local announced = call('HGET', K.FLOWS, args.flow)
if not announced and call('EXISTS', K.FLOWS) == 1 then return refuse('unknown') end
if announced and announced:sub(1, 10) == '{"problem"' then return refuse('problem', cjson.decode(announced).problem) end

if not config.format then call('HSET', K.CONFIG, 'format', K.FORMAT) end
local run = adopt_run(args.key, {
  id = args.id, flow = args.flow, nonce = args.nonce, digest = args.digest, created = now, order = call('INCR', K.SEQUENCE),
  session = args.session, user = args.user, by = args.by, starter = args.starter, total = 1, sent = {}, backlog = {},
})
index_run(run, 'ZADD', '')
set_run_status(run, 'running')
if args.session ~= 'r' .. args.key then call('HINCRBY', K.SESSIONS, args.session, 1) end
write_state(run, args.state)
put(run, 'i' .. K.ROOT, ARGV[args.input])
put(run, 's' .. args.spec_id, args.spec)
launch(adopt(run, 'x' .. K.ROOT, K.ROOT, {
  name = args.flow, path = args.flow .. '@1', spec = args.spec_id, queue = K.DEFAULT_QUEUE, depth = 0, generation = 1,
  attempt = 1, created = now,
}))
audit(run, 'start', args.by)
return reply({created = true})
