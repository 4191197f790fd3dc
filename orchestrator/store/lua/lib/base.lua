-- In front of every script. `K` and `P` stand for the keys and constants of store/protocol.

local args = cjson.decode(ARGV[1])
local call = redis.call

local config = {}
do
  local flat = call('HGETALL', K.config)
  for i = 1, #flat, 2 do config[flat[i]] = flat[i + 1] end
end
if tonumber(config.format or 0) > P.FORMAT then return redis.error_reply('FORMAT ' .. config.format) end

-- Milliseconds on the server's clock.
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000) + (config.skew or 0)

local function add(record, field, amount)
  local total = (record[field] or 0) + amount
  record[field] = total ~= 0 and total or nil
  return total
end

-- End a script that has changed no record.
local function reply(result, ...) return {cjson.encode(result), ...} end
local function refuse(reason, detail) return reply({refused = reason, detail = detail}) end
