#!lua flags=allow-oom
-- End a run. From this instant nothing of it is claimed and no answer is taken.
--include records history saving endings

local run = open_run(args.run)
if not run then return refuse('unknown') end
if run.status == 'cancelled' then return reply({}) end
if has_ended(run) then return refuse('status', run.status) end
run.error, run.stuck = nil, nil
set_run_status(run, 'cancelled')
cancel(load(run, P.ROOT))
audit(run, 'cancel', args.by)
reap(500)
return save_and_reply({})
