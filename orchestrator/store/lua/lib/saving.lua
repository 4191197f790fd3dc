-- Ends every script that changes a run. `extra` are strings that follow the JSON of `result`.
--include records history messages archiving sharing

local function save_and_reply(result, extra)
  for _, run in pairs(runs) do stirred_runs[run] = next(run.backlog) end
  refill()
  post_all()
  for _, run in pairs(runs) do
    if run.status == 'running' or run.status == 'waiting' then
      set_run_status(run, (run.requests or run.waits) and not run.active and 'waiting' or 'running')
    end
    if config.archive and run.ended then owe_archive(run.key, run.ended) end
    save(run)
  end
  for queue, amount in pairs(backlog_changes) do call('HINCRBY', K.stats, 'backlog ' .. queue, amount) end
  extra = extra or {}
  extra[1] = cjson.encode(result)
  return extra
end
