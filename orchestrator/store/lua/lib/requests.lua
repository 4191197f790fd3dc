-- A request is open, then answered, expired (no answer and no default) or closed (no longer wanted).
--include records timers history statuses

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
  q.status, q.by, q.who, q.person, q.answer, q.settled = 'open', nil, nil, nil, nil, nil
  q.opened = now == q.opened and now + 1 or now -- An answer tells two askings apart by it.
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
    hook(q.run, 'request.closed', {request_id = q.id, status = status})
  end
  q.status, q.settled = status, now
end

-- How many more small requests this script may handle in passing. A worker of the first release would not finish a job.
local allowance = config.mixed and math.huge or 150
local function charge(q) allowance = allowance - 1 - #q.body / 2000 end

local function close_unanswered(q)
  if q.status == 'open' or q.status == 'expired' then settle_request(q, 'closed') end
end

-- Close the unanswered requests of x, from the nth on. If the allowance ends first, gives the number to go on with.
local function close_requests(x, first)
  for n = first, #(x.requests or {}) do
    if allowance <= 0 then return n end
    local q = load_request(x.run, x.requests[n])
    charge(q)
    close_unanswered(q)
  end
end

-- Do what a turn has decided about its execution's requests.
local function change_requests(x, turn)
  for _, id in ipairs(turn.closing) do
    local q = load_request(x.run, id)
    x.woken = x.woken or q.status == 'answered' or nil
    close_unanswered(q)
  end
  for _, question in ipairs(turn.questions) do
    local id = question.id
    local q = load_request(x.run, id)
    x.requests, question.id, question.again = x.requests or {}, nil, nil
    if not q then table.insert(x.requests, id) end
    if question.body then
      question.execution, question.person, question.opened = x.id, q and q.person or nil, q and q.opened or nil
      q = adopt(x.run, 'q' .. id, id, question)
    end
    q.deadline = nil
    open_request(q)
  end
end

local function count_open(run, ids)
  local open = 0
  for n = 1, #ids, 1000 do
    for _, found in ipairs(call('ZMSCORE', K.requests .. 'run:' .. run.key, unpack(ids, n, math.min(n + 999, #ids)))) do
      if found then open = open + 1 end
    end
  end
  return open
end

-- Whether one of the two open requests that are nearest to q in its run is of the same execution.
local function has_open_sibling(q)
  local index = K.requests .. 'run:' .. q.run.key
  for command, far in pairs({ZRANGEBYSCORE = '+inf', ZREVRANGEBYSCORE = '-inf'}) do
    local id = call(command, index, q.order, far, 'LIMIT', 0, 1)[1]
    if id and load_request(q.run, id).execution == q.execution then return true end
  end
end

-- An execution that needs very many answers reads them all in each turn, so it has its validators check them in batches.
local BATCH_MS = 2000

local function wake_asker(q)
  if q.together and q.status == 'answered' and has_open_sibling(q) then
    return call('ZADD', K.timers, 'NX', now + BATCH_MS, q.run.key .. ' wake ' .. q.execution)
  end
  local x = load(q.run, q.execution)
  if x.status == 'asking' then enqueue(x) end
end

local function expire_request(q)
  q.answer = q.default
  settle_request(q, q.default and 'answered' or 'expired')
  audit(q.run, 'expire', nil, request_detail(q, q.shown_default))
  wake_asker(q)
end
