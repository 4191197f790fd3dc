-- How leases end without a commit.
--include records history permits statuses lifecycle results

local MOST_LOSSES = 5

-- Give up what a slot holds. `lost` counts against the execution; `seen_dying` says that it died just now;
-- `unused` that no body began under it.
local function release(worker, slot, lost, seen_dying, unused)
  local held = call('HGET', K.held .. worker, slot)
  if not held then return end
  call('HDEL', K.held .. worker, slot)
  local key, id, token = held:match('(%S+) (%S+) (%S+)')
  local run = open_run(key)
  local x = run and load(run, id)
  if not x or x.token ~= worker .. ' ' .. slot .. ' ' .. token then return end
  if unused then permits.unused(x) end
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
      }), text)
    end
  end
  if x then enqueue(x) end
end

-- Gives true if there is more to do. 
local function dismiss(worker)
  for _, slot in ipairs(call('HRANDFIELD', K.held .. worker, 100)) do release(worker, slot) end
  if call('EXISTS', K.held .. worker) == 1 then return true end
  call('ZREM', K.leases, worker)
  call('HDEL', K.workers, worker)
  call('DEL', K.last_write .. worker)
end
