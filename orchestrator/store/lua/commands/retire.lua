#!lua flags=allow-oom
-- A worker leaves: what it still holds is queued again at once.
--include saving releasing

dismiss(args.worker)
return save_and_reply({now = now + 1})
