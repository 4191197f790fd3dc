#!lua flags=allow-oom
-- Put short texts in the place of a cancelled run's large values, to free a full Redis. Errors are kept.
--include records history saving

local run = open_run(args.run)
if not run or run.nonce ~= args.nonce or run.status ~= 'cancelled' then return refuse('status') end
if not run.shed then log(run, 'warning', P.ROOT, args.warning) end
run.shed = true
for field, text in pairs(args.fields) do
  local kind, id = field:match('(.)([^:]+)')
  local x = load(run, id)
  if x and not x.labels and (kind ~= 'o' or x.status == 'completed') then put(run, field, text) end
end
return save_and_reply({})
