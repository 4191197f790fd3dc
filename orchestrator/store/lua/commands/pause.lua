#!lua flags=allow-oom
-- Pause a run, or resume it. From this instant nothing of it is claimed, and its parents' timeouts stand still.
--include records history waiters saving

local run = open_run(args.run)
if not run then return refuse('unknown') end
if args.paused and has_ended(run) then return refuse('status', run.status) end
if args.paused == (run.paused ~= nil) then return reply({}) end
if args.paused then
  run.paused = now
  waiters.look_at_all() -- It may be first in a bucket.
else
  run.paused, run.paused_for = nil, (run.paused_for or 0) + now - run.paused
end
audit(run, args.paused and 'pause' or 'resume', args.by)
return save_and_reply({})
