#!lua flags=allow-oom
-- Let a failed or stuck run go on.
--include records history saving statuses lifecycle results

local run = open_run(args.run)
if not run then return refuse('unknown') end
if run.erased then return refuse('status', 'erased') end
if run.retried == args.nonce then return reply({}) end
local unstuck = run.unstuck and run.status ~= 'cancelled'
run.unstuck = nil
if run.status ~= 'failed' and run.status ~= 'stuck' then
  -- Whoever deploys the missing code and then retries has not erred, though the deploy was enough.
  return unstuck and save_and_reply({}) or refuse('status', run.status)
end
local root, stuck = load(run, P.ROOT), run.stuck or {}
if run.status == 'failed' and root.undone and not run.undo_error then return refuse('undone') end
run.error, run.stuck, run.retried = nil, nil, args.nonce
set_run_status(run, 'running')
run.undo_error = nil
resume_undoers(run, 100)
-- A root is cancelled when an undo fails somewhere below it.
if has_ended(root) and root.status ~= 'completed' and not root.undone and not run.cancelling then revive(root) end
for _, id in ipairs(stuck) do
  local x = load(run, id)
  if x.status == 'stuck' then enqueue(x) end
end
audit(run, 'retry', args.by)
return save_and_reply({})
