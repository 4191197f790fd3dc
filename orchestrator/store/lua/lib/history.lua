-- What is written down for people and other systems: the run's log, the audit log, webhooks and the indexes.
--include records

local function log(run, kind, id, text)
  run.cursor = call('XADD', K.log .. run.key, '*', 'kind', kind, 'at', now, 'id', id, 'text', text)
  if kind == 'message' or kind == 'warning' then add(run, 'notes', 1) end
end

-- Clients of the first release fail on any other action in the stream, so the rest is kept beside it.
local IN_STREAM = {start = true, answer = true, reopen = true, expire = true, cancel = true, retry = true}

-- `action` is a verb. `run` is nil for a change that belongs to none. `detail` is a JSON object with nothing sensitive
-- in it: a reader gets its `subject`, the name of what was changed, and other keys of its own as `details`.
-- Gives the entry's id.
local function audit(run, action, by, detail)
  by, detail = by or '', detail or '{}'
  if args.via and by ~= '' then
    detail = '{"via":' .. cjson.encode(args.via) .. (detail == '{}' and '' or ',') .. detail:sub(2)
  end
  local in_stream = run and IN_STREAM[action]
  -- The stream gives every id, so that both places have one order.
  local id = not in_stream and call('XADD', K.audit, '*', '', '') or
    call('XADD', K.audit, '*', 'action', action, 'at', now, 'run_id', run.id, 'flow', run.flow, 'by', by, 'detail', detail)
  local sortable = string.format('%s-%06d', id:match('(%d+)-(%d+)'))
  if not in_stream then
    call('XDEL', K.audit, id)
    call('ZADD', K.audit_more, 0, sortable .. cjson.encode({
      action = action, at = string.format('%d', now), run_id = run and run.id, flow = run and run.flow, by = by, detail = detail,
    }))
  end
  if run then call('ZADD', in_stream and K.audit_by_run or K.audit_more_by_run, 0, run.key .. ':' .. sortable) end
  return sortable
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
    if status ~= 'cancelled' then audit(run, status == 'failed' and 'fail' or 'complete') end -- A cancel has its entry.
    hook(run, 'run.ended', {status = status})
  elseif run.ended then
    run.ended = nil
    call('ZREM', K.ended, run.key)
    if config.archive then call('ZREM', K.unarchived, run.key) end
  end
  run.status = status
end

local function count(what, x) call('HINCRBY', K.stats, what .. ' ' .. x.run.flow .. ' ' .. x.name, 1) end
