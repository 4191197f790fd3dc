-- A worker holds one lease, which its main process renews. Each of its slots runs one execution under that lease,
-- and shows a new, higher token with every write. A write with another token changes nothing.
--include scheduling releasing describe

-- A slot that calls while it still holds something has missed a reply, or given up. False for a call that is
-- older than what the slot holds, which only a delayed packet can be.
local function clear_slot()
  local held = call('HGET', K.held .. args.worker, args.slot)
  if held and tonumber(held:match('%S+$')) > args.next_token then return false end
  if held then release(args.worker, args.slot) end
  return true
end

local function note_write() call('HSET', K.last_write .. args.worker, args.slot, args.next_token) end

local function lease(x, known)
  note_write()
  local token = string.format('%d', args.next_token)
  set_status(x, 'running')
  x.token, x.worker, x.leased, x.started = args.worker .. ' ' .. args.slot .. ' ' .. token, args.name, now, x.started or now
  call('HSET', K.held .. args.worker, args.slot, x.run.key .. ' ' .. x.id .. ' ' .. token)
  if tonumber(call('ZSCORE', K.leases, args.worker) or 0) < now + args.lease_ms / 2 then
    call('ZADD', K.leases, now + args.lease_ms, args.worker)
  end
  return describe(x, known)
end
