-- A process that has room takes further messages itself, which spares the way through Celery's main process.
--include records messages sharing leases claims

-- The oldest message of a queue, as its run's key, its execution's id and its time. On another broker it stays, stale.
local function oldest_message(queue)
  if not config.direct then
    local member, sent = unpack(call('ZRANGE', K.sent .. queue, 0, 0, 'WITHSCORES'))
    return (member .. ' ' .. sent):match('(%S+) (%S+) (%S+)')
  end
  return call('LINDEX', broker_queue(queue), -1):match('"body":"%[%[\\"(%w+)\\",\\"([%w_-]+)\\",(%d+)%]')
end

-- Gives its time, its execution and whether it is out. A record that cannot be read is left to a claim of its own.
local function oldest(queue)
  if (config.direct and size_of('LLEN', broker_queue(queue)) or size_of('ZCARD', K.sent .. queue)) == 0 then
    local x = unposted[queue] and unposted[queue][1]
    return x and now, x
  end
  local key, id, sent = oldest_message(queue)
  if not key then return end
  local x = try_load(key, id)
  return x ~= nil and (x or config.direct) and tonumber(sent), x, true
end

-- Lease up to `most`, calling `keep` with each. While one that runs alone is next, a busy process takes nothing,
-- from any queue, so that it comes to be free for it. `given` says that this call has given a lease.
local function take(most, given, keep)
  local function is_brief(x) return x.alone and args.brief[x.spec] and not x.losses and not x.needs end
  local function must_wait(x, is_out)
    return x and runs_alone(x) and (args.busy or not is_brief(x) and (given or is_out and not config.direct))
  end
  for _, queue in ipairs((args.busy or given) and args.queues[2] and args.queues or {}) do
    local sent, x, is_out = oldest(queue)
    if sent and must_wait(x, is_out) then return end
  end
  local looks = most + 20
  for _, queue in ipairs(args.queues) do
    while most > 0 and looks > 0 do
      local sent, x, is_out = oldest(queue)
      if not sent then break end
      if must_wait(x, is_out) then return end
      if is_out and config.direct then
        call('RPOP', broker_queue(queue))
        add(sizes, broker_queue(queue), -1)
      end
      looks = looks - 1
      if may_run(x, sent) then
        keep(x)
        if runs_alone(x) and not is_brief(x) then return end
        most, given = most - 1, true
      end
      stirred_queues[queue] = true
      refill()
    end
  end
end
