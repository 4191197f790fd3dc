#!lua flags=allow-oom
-- Elect the worker that copies to the archive, and note what earlier releases, or an earlier archive, have left to copy.
--include archiving

local holder, expiry, scanned = unpack(call('HMGET', K.archive, 'worker', 'expiry', 'scanned'))
local left = (tonumber(expiry) or 0) - now
if not config.archive then return reply({}) end
if holder ~= args.worker and left > 0 and left <= args.lease_ms then return reply({}) end
if args.leaving then
  call('HDEL', K.archive, 'worker', 'expiry')
  return reply({})
end
if holder ~= args.worker or left < args.lease_ms / 2 or left > args.lease_ms then
  call('HSET', K.archive, 'worker', args.worker, 'expiry', now + args.lease_ms)
end
-- A worker of the first release expires runs without saying so.
if config.mixed then call('HSETNX', K.archive, 'partial', 1) end

local MOST = 500
local found = call('ZRANGEBYSCORE', K.ended, '(' .. (scanned or 0), '(' .. now, 'WITHSCORES', 'LIMIT', 0, MOST)
local last = found[#found]
if last then
  for i = 1, #found, 2 do keep_for_archive(found[i], found[i + 1]) end
  if #found == 2 * MOST then
    for _, key in ipairs(call('ZRANGEBYSCORE', K.ended, last, last)) do keep_for_archive(key, last) end
  end
  call('HSET', K.archive, 'scanned', last)
end
return reply({elected = true, more = #found == 2 * MOST})
