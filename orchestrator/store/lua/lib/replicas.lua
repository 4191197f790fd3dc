-- How many replicas must have a write before its caller goes on. store/replicas.py does the waiting.
-- A caller that has ORCHESTRATOR_REPLICAS set adds `replicas` to the arguments of every command.

-- Puts that number in front of a reply, unless it is 0.
local function with_replicas(result)
  local wanted = math.max(args.replicas or 0, config.replicas or 0)
  if wanted == 0 or result.err then return result end
  -- WAIT counts only what its own connection wrote, and a repeated call may have changed nothing.
  call('HSET', K.config, 'waited', now)
  return {wanted, result}
end
