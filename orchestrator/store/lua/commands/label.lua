#!lua flags=allow-oom
-- Label an execution while it runs, since its process may die before it commits.
--include saving tokens labels

local x = leased(args.run, args.id, args.token)
if x then label_execution(x, args.labels) end
return save_and_reply({})
