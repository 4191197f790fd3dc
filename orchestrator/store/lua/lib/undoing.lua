-- A step is an execution that has an `undo` and whose body began. Each of its ancestors lists it.
--
-- When a parent with steps below it fails, it is closed at once, so that nothing more begins there, but its own parent
-- is not told. Once those steps are at rest, an undoer takes them one by one (authoring/undo.py), and its end lets the
-- error go up. Undoers stand under a second root, where no cancelling of the flow's own executions reaches them.
--include records history statuses

local function ancestors(x)
  local found, link = {}, parent_of(x)
  while link do
    found[#found + 1] = link
    link = parent_of(link)
  end
  return found
end

local function count_above(x, field, amount)
  for _, link in ipairs(ancestors(x)) do add(link, field, amount) end
end

-- The second root never runs: it is open for as long as an undoer is.
local function open_undo_root(run)
  local root = load(run, P.UNDO_ROOT)
  if not root then
    put(run, 's' .. P.UNDO_ROOT, P.UNDOER_SPEC)
    add(run, 'total', 1)
    root = adopt(run, 'x' .. P.UNDO_ROOT, P.UNDO_ROOT, {
      name = 'undoing', path = 'undoing@1', spec = P.UNDO_ROOT, queue = P.DEFAULT_QUEUE, depth = 0, generation = 1,
      attempt = 1, created = now, started = now,
    })
  elseif has_ended(root) then
    add(run, 'finished', -1)
  end
  root.status, root.ended = 'suspended', nil
  return root
end

local function start_undoer(x)
  local run, id = x.run, 'u' .. x.id
  if run.status == 'cancelled' then return end
  local root = open_undo_root(run)
  put(run, 'k' .. root.id .. ':' .. add(root, 'children', 1), id)
  put(run, 'i' .. id, cjson.encode({below = x.path}))
  add(root, 'open', 1)
  add(run, 'total', 1)
  enqueue(adopt(run, 'x' .. id, id, {
    name = 'undo', path = x.path .. '/undo@1', parent = root.id, depth = 1, spec = P.UNDO_ROOT, queue = P.DEFAULT_QUEUE,
    generation = 1, attempt = 1, created = now, undoes_below = x.id,
  }))
end

-- x no longer holds up the undoers of its ancestors: its body has stopped, or its own undoer has finished.
local function come_to_rest(x)
  for _, link in ipairs(ancestors(x)) do
    if add(link, 'restless', -1) == 0 and link.undoing then start_undoer(link) end
  end
end

-- The caller closes x, if it is open.
local function begin_undoing(x)
  if x.undoing or not x.to_undo then return end
  x.undoing, x.undone = true, true
  add(x.run, 'undoing', 1)
  count_above(x, 'restless', 1)
  if not x.restless then start_undoer(x) end
end

-- Whether the error of a parent's turn is that of a child whose work was undone, which a retry would begin again.
local function passes_on_undone(x, turn)
  for _, position in ipairs(x.run.undone and turn.fatal or {}) do
    local entry = position >= 0 and get(x.run, 'j' .. x.id .. ':' .. position + 1)
    if entry and load(x.run, entry:match(' (%S+)')).undone then return true end
  end
end

-- End a run whose root has ended, unless something is still being undone.
local function conclude(run)
  local root, undo_root = load(run, P.ROOT), run.undoing and load(run, P.UNDO_ROOT)
  if has_ended(run) or not has_ended(root) then return end
  if run.undoing and (not run.undo_error or undo_root.open) then return end
  if run.undoing or run.undone then run.error, run.stuck = run.undo_error, nil end
  set_run_status(run, run.undo_error and 'failed' or run.cancelling and 'cancelled' or root.status)
end
