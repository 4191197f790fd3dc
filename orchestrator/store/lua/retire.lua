#!lua flags=allow-oom
-- A worker leaves: what it still holds is queued again at once. In: worker. Out: now.

dismiss(args.worker)
return reply({now = now + 1})
