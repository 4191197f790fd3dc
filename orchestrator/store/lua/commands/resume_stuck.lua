#!lua flags=allow-oom
-- Let runs go on that stuck only for missing code, if a version of the code that has not refused them now serves.
--include records history statuses isolation

local function has_new_code(x)
  for version in (call('HGET', K.upkeep, 'code ' .. x.queue) or ''):gmatch('%S+') do
    if not x.refused[version] then return true end
  end
end

local function resume(run)
  local stuck, hope = {}, false
  for _, id in ipairs(run and run.status == 'stuck' and run.stuck or {}) do
    local x = load(run, id)
    if x.status == 'stuck' then
      if not x.refused then return end
      hope, stuck[#stuck + 1] = hope or has_new_code(x), x
    end
  end
  if not hope then return end
  run.error, run.stuck, run.unstuck = nil, nil, true
  set_run_status(run, 'running')
  for _, x in ipairs(stuck) do enqueue(x) end
  audit(run, 'retry', nil, '{"reason":"A worker with other code has arrived."}')
end

for _, key in ipairs(args.runs) do isolate('the stuck run ' .. key, function() resume(open_run(key)) end) end
return reply({more = false, failures = failures})
