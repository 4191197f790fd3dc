-- What is written down for people and other systems: the run's log, the audit log, webhooks and the indexes.
--include records

local function log(run, kind, id, text)
  run.cursor = call('XADD', K.log .. run.key, '*', 'kind', kind, 'at', now, 'id', id, 'text', text)
  if kind == 'message' or kind == 'warning' then add(run, 'notes', 1) end
end

-- `detail` is JSON with nothing sensitive in it.
local function audit(run, action, by, detail)
  local id = call('XADD', K.audit, '*', 'action', action, 'at', now, 'run_id', run.id, 'flow', run.flow,
    'by', by or '', 'detail', detail or '{}')
  local time, order = id:match('(%d+)-(%d+)')
  call('ZADD', K.audit_by_run, 0, string.format('%s:%s-%06d', run.key, time, order))
end

local function hook(run, event, fields)
  if not config.webhook then return end
  fields.id, fields.event, fields.at = run.nonce .. '-' .. add(run, 'hooks', 1), event, now
  fields.run_id, fields.flow = run.id, run.flow
  call('ZADD', K.hooks, now, cjson.encode(fields))
end

local function index_run(run, command, status)
  for _, flow in ipairs({'', run.flow}) do
    local key = K.runs .. status .. ':' .. flow
    if command == 'ZADD' then call(command, key, run.order, run.key) else call(command, key, run.key) end
  end
end

local function set_run_status(run, status)
  if run.status == status then return end
  if run.status then
    index_run(run, 'ZREM', run.status)
    log(run, 'status', '', status)
  end
  index_run(run, 'ZADD', status)
  if KINDS[status] == 'ended' then
    run.ended = now
    call('ZADD', K.ended, now, run.key)
    hook(run, 'run.ended', {status = status})
  elseif run.ended then
    run.ended = nil
    call('ZREM', K.ended, run.key)
  end
  run.status = status
end

local function count(what, x) call('HINCRBY', K.stats, what .. ' ' .. x.run.flow .. ' ' .. x.name, 1) end
