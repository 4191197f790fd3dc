#!lua flags=allow-oom
-- Record what a leased execution did, and what becomes of it. All of it takes effect, or none.
-- Runs even when Redis is full: the work has been done, and its result must not be lost.
-- Gives the caller's next lease: the same execution, its parent, or one whose message it took.
--include saving scheduling endings leases tokens claims effects outcomes

local x = leased()
if not x then
  clear_slot()
  return save_and_reply({stale = true})
end
local run, turn = x.run, args.turn
local following
if turn.outcome ~= 'complete' and (x.cancelled or doomed(x)) then
  settle(close(x, 'cancelled'))
elseif turn.outcome ~= 'complete' and x.interrupt then -- Cancelled, and called again since.
  local parent = close(x, 'cancelled')
  revive(x)
  settle(parent)
else
  if turn.outcome ~= 'hand_back' then record_turn(x, turn) end
  following = outcomes[turn.outcome](x, turn)
end
if run.reaping then reap(200) end
if following and following.status ~= 'cancelled' then return save_and_reply(lease(following, args.known[following.id])) end
if args.take then
  local taken, headers = take(x.queue)
  if taken then
    local header, strings = lease(taken)
    header.message = headers
    return save_and_reply(header, strings)
  end
end
call('HDEL', K.held .. args.worker, args.slot)
note_write()
return save_and_reply({})
