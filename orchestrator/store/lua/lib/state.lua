-- A run's state, by scope.

local function state_key(run, name)
  local prefix = name:match('^(%l+):')
  local scope = prefix == 'app' and 'a' .. run.flow or prefix == 'temp' and 'r' .. run.key or prefix == 'user' and run.user
  return K.state .. (scope or run.session)
end

local function write_state(run, writes)
  for name, value in pairs(writes or {}) do
    call('HSET', state_key(run, name), name, value)
    if name:byte() == 0 or name:byte(6) == 0 then run.artifacts = true end
  end
end
