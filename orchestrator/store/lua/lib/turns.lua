-- Record one turn, all of it or none. Gives whether it took effect, and the execution that the caller should run next.
--include records permits statuses lifecycle tokens effects outcomes labels

local function end_turn(finished)
  local x, turn = leased(finished.run, finished.id, finished.token), finished.turn
  call('HDEL', K.held .. args.worker, finished.token:match(' (%S+)'))
  if not x then return false end
  if turn.labels then label_execution(x, turn.labels) end
  if turn.limits then permits.declare(turn.limits) end
  if x.needs then permits.after_turn(x, turn) end
  local following
  if turn.outcome ~= 'complete' and (x.cancelled or doomed(x)) then
    settle(close(x, 'cancelled'))
  elseif turn.outcome ~= 'complete' and x.interrupt then -- Cancelled, and called again since.
    local parent = close(x, 'cancelled')
    revive(x)
    settle(parent)
  elseif turn.outcome == 'apart' then
    x.alone = true
    enqueue(x)
  elseif turn.outcome == 'limited' then
    permits.free(x)
    x.needs, x.spec = turn.needs, next(turn.specs)
    put(x.run, 's' .. x.spec, turn.specs[x.spec])
    enqueue(x)
  else
    if turn.outcome ~= 'hand_back' then record_turn(x, turn) end
    following = outcomes[turn.outcome](x, turn)
  end
  if x.run.reaping then reap(200 / #args.turns) end
  return true, following and following.status ~= 'cancelled' and following
end
