#!lua flags=allow-oom
-- Record what a leased execution did, and what becomes of it. All of it takes effect, or none.
-- Runs even when Redis is full: the work has been done, and its result must not be lost.
-- In: run, id, token; worker, name, slot, next_token, lease_ms; outcome (a key of `outcomes`) and its arguments;
--     writes, said, usage; for a parent: note, calls, specs, steps, seen, limit, wide, timeout_ms;
--     take, if the slot wants the queue's next message should it fall idle.
-- Out: the caller's next lease (the same execution, its parent, or with `message` a taken one), or nothing;
--      `stale` if the token was refused.

local x = leased()
if not x then
  clear_slot()
  return reply({stale = true})
end
local run = x.run

-- Idempotent by the child's id: start it, leave it if it runs or has its result, revive it if it did not finish.
local function dispatch(order)
  local child = load(run, order.id)
  if child and not (child.status == 'cancelled' or (order.revive and ENDED[child.status])) then
    child.cancelled = nil
    return
  end
  if not order.delay then put(run, 'i' .. order.id, ARGV[order.input]) end
  if child then
    child.spec, child.queue = order.spec, order.queue or K.DEFAULT_QUEUE
    return revive(child)
  end
  put(run, 'k' .. x.id .. ':' .. add(x, 'children', 1), order.id)
  if not order.delay then add(run, 'total', 1) end
  if x.children > (run.widest or 1) then run.widest, run.batch = x.children, x.id end
  launch(adopt(run, 'x' .. order.id, order.id, {
    name = order.name, path = x.path .. '/' .. order.name .. '@' .. order.run_id, parent = x.id, depth = x.depth + 1,
    spec = order.spec, queue = order.queue or K.DEFAULT_QUEUE, branch = order.branch, delay = order.delay,
    generation = 1, attempt = 1, created = now,
  }))
end

local function record()
  x.losses, x.died_after, x.refused, x.refused_since = nil, nil, nil, nil
  write_state(run, args.writes)
  for _, said in ipairs(args.said or {}) do log(run, said[1], x.id, said[2]) end
  for name, amount in pairs(args.usage or {}) do
    run.usage = run.usage or {}
    add(run.usage, name, amount)
  end
  if args.ran then x.asked = nil end
  if args.note then append(x, ARGV[args.note]) end
  if args.steps then x.steps, x.seen, x.limit, x.wide = args.steps, args.seen, args.limit or x.limit, args.wide end
  if args.timeout_ms then
    x.time_left = args.timeout_ms
    tick(x)
  end
  for id, spec in pairs(args.specs or {}) do call('HSETNX', run.hash, 's' .. id, spec) end
  for _, order in ipairs(args.calls or {}) do
    if order.cancel then cancel(load(run, order.id)) else dispatch(order) end
  end
end

-- Each gives the execution that the caller should run next, if any.
local outcomes = {}

function outcomes.more() return x end

-- In: need (successes before its code can move), completions (how many it has seen).
function outcomes.suspend()
  local need = args.need - ((x.completions or 0) - args.completions)
  if need <= 0 or (x.last_failure or 0) > args.seen or x.overdue then return x end
  x.need = need
  set_status(x, 'suspended')
  settle(x)
end

local function end_with(status)
  local parent = finish(x, status, ARGV[args.result])
  if not parent then return end
  if parent.queue == x.queue and parent.load == 'busy' and run.status ~= 'stuck' and not doomed(parent) then return parent end
  enqueue(parent)
end

function outcomes.complete() return end_with('completed') end
function outcomes.fail() return end_with('failed') end

-- In: result (the failure), summary, delay_ms, cancel_children.
function outcomes.retry()
  put(run, 'o' .. x.id, ARGV[args.result])
  log(run, 'retry', x.id, args.summary)
  count('retries', x)
  add(x, 'retries', 1)
  close_requests(x, set_of('expired'))
  if args.cancel_children then cancel_children(x) end
  next_generation(x, x.attempt + 1)
  delay(x, args.delay_ms)
end

-- Open one request again, because a validator refused its answer. In: request, reason.
function outcomes.reopen()
  local q = load_request(run, args.request)
  q.reason = args.reason
  audit(run, 'reopen', q.by, request_detail(q))
  open_request(q)
  return x
end

-- Wait for people. In: questions (a new one has a body; `again` if its answer was seen and is not taken),
-- used (how many answers the node has seen and keeps), route.
function outcomes.ask()
  local wanted, ids = {}, {}
  x.requests = x.requests or {}
  for n, question in ipairs(args.questions) do
    local id, again = question.id, question.again
    local q = load_request(run, id)
    wanted[id], ids[n], question.id, question.again = true, id, nil, nil
    if not q then table.insert(x.requests, id) end
    if not q or q.status == 'closed' or again then
      if question.body then
        question.execution, question.person = x.id, q and q.person or nil
        q = adopt(run, 'q' .. id, id, question)
      end
      q.deadline = nil
      open_request(q)
    end
  end
  close_requests(x, UNANSWERED, wanted)
  if args.ran then
    next_generation(x, 1)
    x.route = args.route
    cancel_children(x)
  end
  x.asked, x.used = ids, args.used
  local settled = 0
  for _, id in ipairs(x.requests) do
    local status = load_request(run, id).status
    if status == 'answered' or status == 'expired' then settled = settled + 1 end
  end
  if settled > args.used then return enqueue(x) end
  set_status(x, 'asking')
  set_load(x, 'parked')
  settle(parent_of(x))
end

-- In: summary.
function outcomes.stuck()
  set_status(x, 'stuck')
  x.refused, x.refused_since = nil, nil
  if ENDED[run.status] then return end
  run.stuck = run.stuck or {}
  table.insert(run.stuck, x.id)
  run.error = run.error or args.summary
  set_run_status(run, 'stuck')
end

-- This worker lacks the code. The run is stuck once every worker of the queue has said so. In: summary.
function outcomes.hand_back()
  x.refused, x.refused_since = x.refused or {}, x.refused_since or now
  x.refused[args.worker] = true
  local hopeless = now - x.refused_since >= math.min(args.lease_ms, 3000)
  for _, worker in ipairs(call('ZRANGEBYSCORE', K.LEASES, now, '+inf')) do
    local about = call('HGET', K.WORKERS, worker)
    if about and not x.refused[worker] and set_of(unpack(cjson.decode(about).queues))[x.queue] then hopeless = false end
  end
  if hopeless then return outcomes.stuck() end
  delay(x, math.min(100 + (now - x.refused_since) / 4, 1000))
end

function outcomes.interrupted() enqueue(x) end

local following
if args.outcome ~= 'complete' and (x.cancelled or doomed(x)) then
  settle(close(x, 'cancelled'))
elseif args.outcome ~= 'complete' and x.interrupt then -- Cancelled, and called again since.
  local parent = close(x, 'cancelled')
  revive(x)
  settle(parent)
else
  if args.outcome ~= 'hand_back' then record() end
  following = outcomes[args.outcome]()
end
if run.reaping then reap(200) end
if following and following.status ~= 'cancelled' then return reply(lease(following, args.known[following.id])) end
if args.take then
  local taken, headers = take(x.queue)
  if taken then
    local header, strings = lease(taken)
    header.message = headers
    return reply(header, strings)
  end
end
call('HDEL', K.HELD .. args.worker, args.slot)
note_write()
return reply({})
