-- What a worker needs to run an execution. `known` says how much of its journal the worker has in memory.
-- Gives a header, and adds to `out` the spec, the input, and pairs of journal entry and result.
--include records

local specs = {}

local function describe(x, known, out)
  local run, before = x.run, #out
  local warm = known and known.nonce == run.nonce and known.generation == x.generation
  if not warm and not specs[x.spec] then specs[x.spec] = get(run, 's' .. x.spec) end
  out[before + 1] = warm and '' or specs[x.spec]
  out[before + 2] = warm and '' or get(run, 'i' .. x.id)
  local first, bytes = warm and known.length or 0, 0
  for n = first + 1, math.min(x.journal or 0, first + 1000) do
    if #out > 4000 or bytes > 2e6 then break end
    local entry = get(run, 'j' .. x.id .. ':' .. n)
    local result = entry:byte() ~= 123 and get(run, 'o' .. entry:match(' (%S+)')) or ''
    out[#out + 1] = entry
    out[#out + 1] = result
    bytes = bytes + #entry + #result
  end
  return {
    key = run.key, id = x.id, execution = x, first = warm and first or nil, strings = #out - before,
    run = {
      id = run.id, flow = run.flow, nonce = run.nonce, session = run.session, user = run.user, total = run.total,
      session_id = run.session_id, user_id = run.user_id,
    },
  }
end
