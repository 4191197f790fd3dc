#!lua flags=allow-oom
-- Publish a leaf's message while it runs. Numbered, so that a rerun of the same attempt repeats none.
--include history saving tokens

local x = leased(args.run, args.id, args.token)
if x and args.number > (x.said or 0) then
  x.said = args.number
  log(x.run, args.kind, x.id, args.text)
end
return save_and_reply({})
