#!lua
-- Record what leased executions did. Gives the caller's next leases: for each turn the same execution or its parent,
-- if that has to run now, and then those whose messages it took.
--include sharing saving leases claims describe taking turns growth

if not in_step() then return refuse('step') end
if not complete_writes(args.turns) then return reply({changed = true}) end
local took, given = {}, {}

for n, finished in ipairs(args.turns) do
  local following
  took[n], following = end_turn(finished)
  if following then table.insert(given, {following, lease(following), finished.known[following.id], n}) end
end

local most = math.min(args.take, args.room - #given)
if most > 0 then
  refill()
  take(most, #given > 0, function(x)
    -- The caller may have a suspended parent in memory, and reads what it lacks.
    table.insert(given, {x, lease(x), x.journal and {nonce = x.run.nonce, generation = x.generation, length = x.journal}})
  end)
end

-- Described last, since a later turn may add to a parent's journal, or cancel it.
local leases, out = {}, {''}
for _, entry in ipairs(given) do
  local x, slot, known, after = entry[1], entry[2], entry[3], entry[4]
  if x.token and x.token:find(slot .. ' ', 1, true) then
    local header = describe(x, known, out)
    header.after = after
    table.insert(leases, after and header or as_task(x, header))
  else
    call('HDEL', K.held .. args.worker, slot)
  end
end
if took[1] ~= nil or leases[1] then note_write() end
return save_and_reply({now = now, took = took, leases = leases}, out)
