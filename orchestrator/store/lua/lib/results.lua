-- An execution's one result, and who is told of it.
--include records history statuses undoing lifecycle

-- Tell the parent how x has ended. Gives the parent, if it has to run now; the caller must lease or enqueue it.
local function report(x)
  local parent = parent_of(x)
  if not parent then return conclude(x.run) end
  append(parent, string.format('%s %s %d %d', x.status, x.id, now, x.children or 0))
  add(parent, 'completions', 1)
  if x.status == 'failed' then parent.last_failure = parent.journal end
  if parent.status ~= 'suspended' then return end
  if x.status == 'failed' or add(parent, 'need', -1) <= 0 then return parent end
  settle(parent)
end

-- Let up to `most` of the undoers that failed go on. Each that finishes brings back one more.
local function resume_undoers(run, most)
  for _ = 1, run.undo_error and 0 or math.min(most, run.failed_undoers or 0) do
    open_undo_root(run)
    revive(load(run, get(run, 'f' .. run.failed_undoers)))
    add(run, 'failed_undoers', -1)
  end
end

local function undoer_ended(undoer, summary)
  local run, x = undoer.run, load(undoer.run, undoer.undoes_below)
  local following
  if undoer.status == 'failed' then
    put(run, 'f' .. add(run, 'failed_undoers', 1), undoer.id)
    run.undo_error = run.undo_error or summary
    cancel(load(run, P.ROOT))
  else
    x.undoing = nil
    add(run, 'undoing', -1)
    come_to_rest(x)
    resume_undoers(run, 1)
    following = x.parent and report(x)
  end
  local root = parent_of(undoer)
  if root.open then
    settle(root)
  elseif not has_ended(root) then
    root.status, root.ended, root.load = run.undo_error and 'failed' or 'completed', now, nil
    add(run, 'finished', 1)
  end
  conclude(run)
  return following
end

-- Record the result. `summary` is that of an error. Gives what `report` gives.
local function finish(x, status, result, summary)
  local run = x.run
  if status == 'failed' and x.to_undo and not doomed(x) then begin_undoing(x) end
  local parent = close(x, status)
  put(run, 'o' .. x.id, result)
  if status == 'completed' and parent and not x.delay then put(run, 'l' .. parent.id .. x.name, x.id) end
  if status == 'failed' then count('failures', x) end
  if x.undoes and status == 'completed' then
    local step = load(run, x.undoes)
    step.step = 'undone'
    count_above(step, 'to_undo', -1)
    add(run, 'undone', 1)
  end
  if x.undoes_below then return undoer_ended(x, summary) end
  if parent and x.undoing then return settle(parent) end
  return report(x)
end
