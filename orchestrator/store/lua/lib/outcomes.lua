-- What becomes of an execution after its turn. Each gives the execution that the caller should run next, if any.
--include records history messages statuses requests lifecycle undoing results

local outcomes = {}

function outcomes.more(x, turn) return x end

function outcomes.suspend(x, turn)
  local need = turn.need - ((x.completions or 0) - turn.completions)
  if need <= 0 or (x.last_failure or 0) > turn.seen or x.overdue then return x end
  x.need = need
  set_status(x, 'suspended')
  settle(x)
end

local function end_with(x, turn, status)
  local parent = finish(x, status, ARGV[turn.result], turn.summary)
  if not parent then return end
  if parent.queue == x.queue and parent.load == P.BUSY and not is_halted(x.run) and not doomed(parent) then return parent end
  enqueue(parent)
end

function outcomes.complete(x, turn) return end_with(x, turn, 'completed') end

function outcomes.fail(x, turn)
  x.undone = passes_on_undone(x, turn)
  return end_with(x, turn, 'failed')
end

function outcomes.retry(x, turn)
  if passes_on_undone(x, turn) then
    log(x.run, 'warning', x.id, x.name .. ' is not tried again, because that would build on work that was undone.')
    return outcomes.fail(x, turn)
  end
  put(x.run, 'o' .. x.id, ARGV[turn.result])
  log(x.run, 'retry', x.id, turn.summary)
  count('retries', x)
  add(x, 'retries', 1)
  if turn.cancel_children then cancel_children(x) end
  next_generation(x, x.attempt + 1)
  delay(x, turn.delay_ms)
end

-- Open one request again, because a validator refused its answer.
function outcomes.reopen(x, turn)
  local q = load_request(x.run, turn.request)
  q.reason, q.refused, q.refused_who = turn.reason, q.answer, q.who
  audit(x.run, 'reopen', q.by, request_detail(q))
  open_request(q)
  if not x.needs then return x end
  enqueue(x)
end

-- Wait for people.
function outcomes.ask(x, turn)
  if turn.ran then
    next_generation(x, 1)
    x.route = turn.route
    cancel_children(x)
  end
  local due = turn.due or x.woken or count_open(x.run, turn.asked) < turn.open
  x.asked, x.used, x.woken = turn.asked, turn.used, nil
  if due then return enqueue(x) end
  set_status(x, 'asking')
  set_load(x, P.WAITING)
  settle(parent_of(x))
end

-- `refused` stays only if the code is missing, for the command `resume_stuck`.
function outcomes.stuck(x, turn)
  set_status(x, 'stuck')
  x.refused_since = nil
  if has_ended(x.run) then return end
  x.run.stuck = x.run.stuck or {}
  table.insert(x.run.stuck, x.id)
  x.run.error = x.run.error or turn.summary
  set_run_status(x.run, 'stuck')
end

-- This worker lacks the code. The run is stuck once each version of the code that serves the queue has said so.
function outcomes.hand_back(x, turn)
  local about = cjson.decode(call('HGET', K.workers, args.worker) or '{}')
  if not x.refused_since then x.refused, x.refused_since = {}, now end
  x.refused[about.code or args.worker] = true
  local roster, counted, versions = unpack(call('HMGET', K.upkeep, 'roster', 'counted', 'code ' .. x.queue))
  local hopeless = roster == counted and now - x.refused_since >= math.min(args.lease_ms, 3000)
  for version in (versions or ''):gmatch('%S+') do hopeless = hopeless and x.refused[version] end
  if hopeless then return outcomes.stuck(x, turn) end
  delay(x, math.min(100 + (now - x.refused_since) / 4, 1000))
end

function outcomes.interrupted(x, turn) enqueue(x) end
