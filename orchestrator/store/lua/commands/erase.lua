#!lua flags=allow-oom
-- Erase an ended run. All that stays is who started which flow, when, and how it ended. The rest of the work is
-- noted in `K.erasing` and `K.unwanted`, and the audit entry tells the archive.
--include records history saving expiry

local run = open_run(args.run)
local scopes = {}
if run then
  if not has_ended(run) then return refuse('status', run.status) end
  if run.active or run.reaping then return refuse('busy') end
  if run.erased and not (args.shared and run.shared) then return reply({detail = {kept = run.shared}}) end
elseif not args.flow then
  return refuse('unknown')
elseif call('HGET', K.used, args.run) == 'erased' and not args.scopes[1] then
  return reply({})
end

local kept = {}
if run then
  local own, root = 'r' .. run.key, load(run, P.ROOT)
  local shared = run.shared or {}
  if run.user ~= run.session then table.insert(shared, run.user) end
  if run.session ~= own and tonumber(call('HGET', K.sessions, run.session) or 0) > 1 then table.insert(shared, run.session) end
  scopes = {own, remove_run(run)}
  if args.shared then
    for _, scope in ipairs(shared) do table.insert(scopes, scope) end
  else
    kept = shared
  end
  run = adopt_run(args.run, {
    id = run.id, flow = run.flow, nonce = run.nonce, digest = 'erased', status = run.status, created = run.created,
    ended = run.ended, order = run.order, session = own, user = own, by = run.by, total = run.total,
    finished = run.finished, sent = {}, backlog = {}, erased = run.erased or now, shared = kept[1] and kept,
    starts_at = run.starts_at, undone = run.undone, priority = run.priority,
  })
  -- Not failed, so that a client of the first release finds nothing to retry.
  adopt(run, 'x' .. P.ROOT, P.ROOT, {
    name = root.name, path = root.path, queue = root.queue, depth = 0, generation = 1, attempt = 1, created = root.created,
    started = root.started, ended = root.ended, status = run.status == 'completed' and run.status or 'cancelled',
  })
end
for _, scope in ipairs(args.scopes) do table.insert(scopes, scope) end
for _, scope in ipairs(scopes) do
  call('UNLINK', K.state .. scope)
  call('ZADD', K.unwanted, now, scope)
end
if config.archive then call('HSET', K.used, args.run, 'erased') end
audit(run or {key = args.run, id = args.id, flow = args.flow}, 'erase', args.by, args.shared and '{"shared_state":true}' or nil)
call('SADD', K.erasing, args.run)
return save_and_reply({detail = {kept = kept, gone = scopes}})
