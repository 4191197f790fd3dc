#!lua flags=allow-oom
-- Record that the body of a node with an `undo` is about to begin. If this is refused, it must not.
--include records history permits saving statuses undoing lifecycle tokens

local x = leased(args.run, args.id, args.token)
if not x or x.interrupt or doomed(x) then return refuse('revoked') end
local above = ancestors(x)
if not above[1] or above[#above].id ~= P.ROOT then return reply({}) end -- What an undo does is not undone in its turn.

if config.mixed then -- A worker of the first release would let an ancestor fail and undo nothing.
  if not x.run.held_back then
    log(x.run, 'warning', x.id, x.name .. ' has an undo, so it waits until no worker of the first release is left.')
  end
  x.run.held_back = true
  local spec = get(x.run, 's' .. x.spec)
  if not spec:find('^{"node":{"with_undo"') then -- Such a worker called it, and must now hand it back, as catalog.py says.
    x.spec = x.spec .. '+'
    put(x.run, 's' .. x.spec, (spec:gsub('^{"node":(.*)(,"name":"[^"]*","given")', '{"node":{"with_undo":"","of":%1}%2')))
  end
  call('HDEL', K.held .. args.worker, args.token:match(' (%S+)'))
  permits.unused(x)
  delay(x, 1000)
  return save_and_reply({refused = 'mixed'})
end

for _, link in ipairs(above) do
  if not x.step then
    put(x.run, 'u' .. link.id .. ':' .. add(link, 'listed', 1), x.id)
    add(link, 'to_undo', 1)
  end
  if not x.acting then add(link, 'restless', 1) end
end
x.step, x.acting = 'begun', true
if args.input then put(x.run, 'd' .. x.id, ARGV[args.input]) end
return save_and_reply({})
