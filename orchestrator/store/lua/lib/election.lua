-- One worker sweeps, for as long as it renews a short lease. This only saves work: two that overlap do no harm.

local SWEEPER_MS = 1000

-- Whether the caller is that worker. It becomes so if there is none.
local function elect()
  local sweeper, expiry = unpack(call('HMGET', K.upkeep, 'sweeper', 'expiry'))
  local left = (tonumber(expiry) or 0) - now
  local vacant = not sweeper or left <= 0 or left > SWEEPER_MS -- The last, when the clock has jumped back.
  if not vacant and sweeper ~= args.worker then return false end
  if vacant or left < SWEEPER_MS / 2 then call('HSET', K.upkeep, 'sweeper', args.worker, 'expiry', now + SWEEPER_MS) end
  return true
end
