-- Make whole the writes that came as the end of a stored value. False if one has changed since; nothing is written.
--include records state

local function complete_writes(turns)
  for _, finished in ipairs(turns) do
    local turn = finished.turn
    for name, head in pairs(turn.grown or {}) do
      local run = open_run(finished.run)
      local text = run and head_of(call('HGET', state_key(run, name), name) or '', head)
      if not text then return false end
      turn.writes[name] = text .. head.rest
    end
  end
  return true
end
