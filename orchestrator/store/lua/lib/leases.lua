-- A worker holds one lease, which its main process renews. Under it, each execution that a pool process runs has a
-- slot, whose name is never used again and is its token. A write with another token changes nothing.
--include statuses

local leases_given = 0

-- False if the caller has missed a reply, or Redis has lost its last write, as in a failover. What the two take it
-- to hold may then differ, and it has to set that right first.
local function in_step()
  return (call('HGET', K.last_write .. args.worker, args.process) or '') == args.last_write
end

local function note_write()
  call('HSET', K.last_write .. args.worker, args.process, args.call)
  if tonumber(call('ZSCORE', K.leases, args.worker) or 0) < now + args.lease_ms / 2 then
    call('ZADD', K.leases, now + args.lease_ms, args.worker)
  end
end

-- Whether x must have its process to itself: it blocks, or is suspected of killing processes.
local function runs_alone(x) return x.alone or (x.losses or 0) >= P.ALONE_AFTER_LOSSES end

-- It may be killing whole workers, so no worker runs two such at once.
local function is_suspect(x) return (x.losses or 0) > P.ALONE_AFTER_LOSSES end

local function has_suspect()
  return call('HEXISTS', K.held .. args.worker, call('HGET', K.last_write .. args.worker, 'suspect') or '') == 1
end

-- Gives the slot.
local function lease(x)
  leases_given = leases_given + 1
  local slot = args.process .. ':' .. args.call .. '.' .. string.format('%d', leases_given)
  set_status(x, 'running')
  if x.deadline then tick(x) end
  x.token, x.worker, x.leased, x.started = args.worker .. ' ' .. slot .. ' 0', args.name, now, x.started or now
  call('HSET', K.held .. args.worker, slot, x.run.key .. ' ' .. x.id .. ' 0')
  if is_suspect(x) then call('HSET', K.last_write .. args.worker, 'suspect', slot) end
  return slot
end
