-- A request is open, then answered, expired (no answer and no default) or closed (no longer wanted).
--include records timers history scheduling

local function load_request(run, id) return load_record(run, 'q', id) end

local function request_indexes(q)
  local names = {'all', 'run:' .. q.run.key, 'flow:' .. q.run.flow}
  for _, role in ipairs(q.roles or {''}) do names[#names + 1] = 'role:' .. role end
  return names
end

local function request_detail(q, answer)
  return string.format('{"request_id":"%s","request":%s,"answer":%s,"reason":%s}',
    q.id, q.shown, answer or 'null', cjson.encode(q.reason or cjson.null))
end

local function open_request(q)
  local run = q.run
  if q.person then call('HDEL', run.hash, q.person) end
  q.status, q.opened, q.by, q.who, q.person, q.answer, q.settled = 'open', now, nil, nil, nil, nil, nil
  q.order = call('INCR', K.sequence)
  for _, name in ipairs(request_indexes(q)) do call('ZADD', K.requests .. name, q.order, q.id) end
  if q.timeout then
    q.deadline = q.deadline or now + q.timeout
    set_timer(q, 'request', q.deadline)
  end
  add(run, 'requests', 1)
  log(run, 'request', q.id, 'open')
  hook(run, 'request.opened', {request_id = q.id, roles = q.roles})
end

local function settle_request(q, status)
  if q.status == 'open' then
    for _, name in ipairs(request_indexes(q)) do call('ZREM', K.requests .. name, q.id) end
    if q.deadline then clear_timer(q, 'request') end
    add(q.run, 'requests', -1)
    log(q.run, 'request', q.id, status)
  end
  q.status, q.settled = status, now
end

-- Close the requests of x that have one of `statuses`, except those in the set `kept`.
local function close_requests(x, statuses, kept)
  for _, id in ipairs(x.requests or {}) do
    local q = load_request(x.run, id)
    if statuses[q.status] and not (kept and kept[id]) then settle_request(q, 'closed') end
  end
end

local function wake_asker(q)
  local x = load(q.run, q.execution)
  if x.status == 'asking' then enqueue(x) end
end

local function expire_request(q)
  q.answer = q.default
  settle_request(q, q.default and 'answered' or 'expired')
  audit(q.run, 'expire', nil, request_detail(q, q.shown_default))
  wake_asker(q)
end
