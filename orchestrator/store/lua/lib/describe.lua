-- What a worker needs to run an execution.
--include records

local function describe(x, known)
  local run = x.run
  local warm = known and known.nonce == run.nonce and known.generation == x.generation
  local out = {'', '', ''}
  if not warm then out[2], out[3] = get(run, 's' .. x.spec), get(run, 'i' .. x.id) end
  local first, bytes = warm and known.length or 0, 0
  for n = first + 1, math.min(x.journal or 0, first + 1000) do
    local entry = get(run, 'j' .. x.id .. ':' .. n)
    local result = entry:byte() ~= 123 and get(run, 'o' .. entry:match(' (%S+)')) or ''
    out[#out + 1] = entry
    out[#out + 1] = result
    bytes = bytes + #entry + #result
    if bytes > 2e6 then break end
  end
  local requests
  for n, id in ipairs(x.requests or {}) do
    requests = requests or {}
    requests[n] = load_record(run, 'q', id)
  end
  return {
    key = run.key, id = x.id, execution = x, warm = warm, requests = requests, now = now,
    run = {id = run.id, flow = run.flow, nonce = run.nonce, session = run.session, user = run.user, total = run.total},
  }, out
end
