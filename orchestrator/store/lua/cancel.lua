#!lua flags=allow-oom
-- End a run. From this instant nothing of it is claimed and no answer is taken. In: run, by.

local run = open_run(args.run)
if not run then return refuse('unknown') end
if run.status == 'cancelled' then return {'{}'} end
if ENDED[run.status] then return refuse('status', run.status) end
run.error, run.stuck = nil, nil
set_run_status(run, 'cancelled')
cancel(load(run, K.ROOT))
audit(run, 'cancel', args.by)
reap(500)
return reply({})
