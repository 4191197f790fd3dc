-- A worker holds one lease, which its main process renews. Each of its slots runs one execution under that lease,
-- and shows a new, higher token with every write. A write with another token changes nothing.

local MOST_LOSSES = 5

-- Give up what a slot holds. `lost` counts against the execution; `seen_dying` says that it died just now.
local function release(worker, slot, lost, seen_dying)
  local held = call('HGET', K.HELD .. worker, slot)
  if not held then return end
  call('HDEL', K.HELD .. worker, slot)
  local key, id, token = held:match('(%S+) (%S+) (%S+)')
  local run = open_run(key)
  local x = run and load(run, id)
  if not x or x.token ~= worker .. ' ' .. slot .. ' ' .. token then return end
  if x.cancelled then return settle(close(x, 'cancelled')) end
  if lost then
    log(run, 'loss', x.id, x.worker)
    x.died_after = seen_dying and now - x.leased or nil
    if add(x, 'losses', 1) >= MOST_LOSSES then
      local text = string.format('%s lost its worker %d times in a row. It may be killing its process, as by running ' ..
        'out of memory: look at the log of %s, then retry the run.', x.name, MOST_LOSSES, x.worker)
      x = finish(x, 'failed', cjson.encode({
        kind = 'orchestrator.errors:NodeError', text = text, summary = 'NodeError: ' .. text, node = x.path,
        args = cjson.encode({text}),
      }))
    end
  end
  if x then enqueue(x) end
end

-- A slot that calls while it still holds something has missed a reply, or given up. False for a call that is
-- older than what the slot holds, which only a delayed packet can be.
local function clear_slot()
  local held = call('HGET', K.HELD .. args.worker, args.slot)
  if held and tonumber(held:match('%S+$')) > args.next_token then return false end
  if held then release(args.worker, args.slot) end
  return true
end

-- What a worker needs to run x. `known` says how much of the journal it has in memory.
-- After the header come the spec, the input, and pairs of journal entry and result.
local function describe(x, known)
  local run = x.run
  local warm = known and known.nonce == run.nonce and known.generation == x.generation
  local out = {'', '', ''}
  if not warm then out[2], out[3] = get(run, 's' .. x.spec), get(run, 'i' .. x.id) end
  local first, bytes = warm and known.length or 0, 0
  for n = first + 1, math.min(x.journal or 0, first + 1000) do
    local entry = get(run, 'j' .. x.id .. ':' .. n)
    local result = entry:byte() ~= 123 and get(run, 'o' .. entry:match(' (%S+)')) or ''
    out[#out + 1] = entry
    out[#out + 1] = result
    bytes = bytes + #entry + #result
    if bytes > 2e6 then break end
  end
  local requests
  for n, id in ipairs(x.requests or {}) do
    requests = requests or {}
    requests[n] = load_request(run, id)
  end
  return {
    key = run.key, id = x.id, execution = x, warm = warm, requests = requests, now = now,
    run = {id = run.id, flow = run.flow, nonce = run.nonce, session = run.session, user = run.user, total = run.total},
  }, out
end

local function note_write() call('HSET', K.LAST_WRITE .. args.worker, args.slot, args.next_token) end

local function dismiss(worker, lost)
  for _, slot in ipairs(call('HKEYS', K.HELD .. worker)) do release(worker, slot, lost) end
  call('ZREM', K.LEASES, worker)
  call('HDEL', K.WORKERS, worker)
  call('DEL', K.LAST_WRITE .. worker)
end

local function lease(x, known)
  note_write()
  local token = string.format('%d', args.next_token)
  set_status(x, 'running')
  x.token, x.worker, x.leased, x.started = args.worker .. ' ' .. args.slot .. ' ' .. token, args.name, now, x.started or now
  call('HSET', K.HELD .. args.worker, args.slot, x.run.key .. ' ' .. x.id .. ' ' .. token)
  if tonumber(call('ZSCORE', K.LEASES, args.worker) or 0) < now + args.lease_ms / 2 then
    call('ZADD', K.LEASES, now + args.lease_ms, args.worker)
  end
  return describe(x, known)
end

-- The execution that the caller's token is good for, if any.
local function leased()
  local run = open_run(args.run)
  local x = run and load(run, args.id)
  return x and x.token == string.format('%s %s %d', args.worker, args.slot, args.token) and x
end
