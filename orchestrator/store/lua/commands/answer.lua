#!lua flags=allow-oom
-- Settle a request. The first answer wins, against other answers, the deadline and a cancel; it is audited with it.
--include records history saving requests lifecycle

local run = open_run(args.run)
local q = run and load_request(run, args.id)
if not q then return refuse('unknown') end
if q.status == 'answered' and q.who == (args.who or '') and q.answer == args.answer then return reply({}) end
if q.status == 'answered' and q.who then return refuse('answered', q.by) end
if q.status == 'closed' or (q.status == 'open' and is_doomed_request(q)) then return refuse('closed', run.status) end
if q.status ~= 'open' then return refuse('late') end
if q.deadline and now >= q.deadline then
  expire_request(q)
  return save_and_reply({refused = 'late'})
end
if q.order ~= args.order then return refuse('changed') end
if (q.separate or q.exclude_starter) and not args.who then return refuse('anonymous') end
if q.exclude_starter then
  for _, starter in ipairs({run.starter, unpack(run.other_starters or {})}) do
    if args.who == starter then return refuse('starter') end
  end
end
if q.separate then
  if call('HSETNX', run.hash, 'p' .. args.person, q.id) == 0 then return refuse('separate') end
  q.person = 'p' .. args.person
end

q.answer, q.by, q.who = args.answer, args.by, args.who or ''
q.reason, q.refused, q.refused_who = nil, nil, nil
settle_request(q, 'answered')
audit(run, 'answer', args.by, request_detail(q, args.shown))
wake_asker(q)
return save_and_reply({})
