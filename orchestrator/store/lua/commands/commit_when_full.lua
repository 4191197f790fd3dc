#!lua flags=allow-oom
-- A commit while Redis is full. What has been done must not be lost, but nothing new begins: it gives no lease, and a
-- parent that calls children is queued again instead.
--include saving statuses leases releasing turns

if not in_step() then return refuse('step') end
local took = {}
for n, finished in ipairs(args.turns) do
  local following
  if finished.turn.calls and finished.turn.calls[1] then
    took[n] = false
    release(args.worker, finished.token:match(' (%S+)'))
  else
    took[n], following = end_turn(finished)
  end
  if following then enqueue(following) end
end
note_write()
return save_and_reply({took = took})
