#!lua flags=allow-oom
-- End a run. From this instant nothing of it is claimed and no answer is taken.
-- With `undo`, its steps are undone first: only the undoers go on, and the last of them ends the run.
--include records history saving lifecycle statuses undoing

local run = open_run(args.run)
if not run then return refuse('unknown') end
if run.status == 'cancelled' then return reply({}) end
if has_ended(run) then return refuse('status', run.status) end
if args.undo and run.cancelling then return reply({}) end
local root, undo_root, stuck = load(run, P.ROOT), load(run, P.UNDO_ROOT), run.stuck or {}
run.error, run.stuck = nil, nil
if args.undo and (root.to_undo or run.undoing) then
  run.cancelling = true
  set_run_status(run, 'running')
  begin_undoing(root)
  cancel(root)
  for _, id in ipairs(stuck) do -- One that is an undo's has to be heard from again.
    local x = load(run, id)
    if x.status == 'stuck' and not doomed(x) then enqueue(x) end
  end
else
  set_run_status(run, 'cancelled')
  cancel(root)
  if undo_root then cancel(undo_root) end
end
audit(run, 'cancel', args.by, args.undo and '{"undo":true}' or nil)
reap(500)
return save_and_reply({})
