-- The execution that the caller's token is good for, if any.
--include records

local function leased()
  local run = open_run(args.run)
  local x = run and load(run, args.id)
  return x and x.token == string.format('%s %s %d', args.worker, args.slot, args.token) and x
end
