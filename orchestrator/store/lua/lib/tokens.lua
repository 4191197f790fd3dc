-- The execution that a token is good for, if any.
--include records

local function leased(key, id, token)
  local run = open_run(key)
  local x = run and load(run, id)
  return x and x.token == token and x
end
