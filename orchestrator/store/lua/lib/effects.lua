-- What a turn did: its writes, messages and calls.
--include records state history statuses lifecycle requests results signals

-- Idempotent by the child's id: start it, leave it if it runs or has its result, revive it if it did not finish.
local function dispatch(x, order)
  local run = x.run
  local child = load(run, order.id)
  if child and not (child.status == 'cancelled' or (order.revive and has_ended(child))) then
    child.cancelled = nil
    return
  end
  if child and child.undone then
    log(run, 'warning', child.id, child.name .. ' is not run again, because its work was undone. Its error stands.')
    return report(child)
  end
  if not order.delay then put(run, 'i' .. order.id, ARGV[order.input]) end
  if child then
    child.spec, child.queue, child.alone = order.spec, order.queue or P.DEFAULT_QUEUE, order.alone
    child.needs = child.permit and child.needs or order.needs
    revive(child)
    return order.mailbox and listen(child, order)
  end
  put(run, 'k' .. x.id .. ':' .. add(x, 'children', 1), order.id)
  if not order.delay then add(run, 'total', 1) end
  if x.children > (run.widest or 1) then run.widest, run.batch = x.children, x.id end
  child = adopt(run, 'x' .. order.id, order.id, {
    name = order.name, path = x.path .. '/' .. order.name .. '@' .. order.run_id, parent = x.id, depth = x.depth + 1,
    spec = order.spec, queue = order.queue or P.DEFAULT_QUEUE, branch = order.branch, delay = order.delay,
    alone = order.alone, needs = order.needs, generation = 1, attempt = 1, created = now, undoes = order.undoes,
  })
  launch(child)
  if order.mailbox then listen(child, order) end
end

local function call_off(child)
  if child.mailbox then give_back(child) end
  cancel(child)
end

local function record_turn(x, turn)
  local run = x.run
  x.losses, x.died_after, x.refused, x.refused_since = nil, nil, nil, nil
  write_state(run, turn.writes)
  for _, said in ipairs(turn.said or {}) do log(run, said[1], x.id, said[2]) end
  for name, amount in pairs(turn.usage or {}) do
    run.usage = run.usage or {}
    add(run.usage, name, amount)
  end
  if turn.ran then x.asked = nil end
  if turn.note then append(x, ARGV[turn.note]) end
  if turn.steps then x.steps, x.seen, x.limit, x.wide = turn.steps, turn.seen, turn.limit or x.limit, turn.wide or nil end
  if turn.timeout_ms then
    x.time_left = turn.timeout_ms
    tick(x)
  end
  if turn.closing then change_requests(x, turn) end
  for id, spec in pairs(turn.specs or {}) do call('HSETNX', run.hash, 's' .. id, spec) end
  for _, order in ipairs(turn.calls or {}) do
    if order.cancel then call_off(load(run, order.id)) else dispatch(x, order) end
  end
end
