#!lua flags=allow-oom
-- Remove untaken signals that were meant for a run that has been erased.
--include signals

for _, number in ipairs(args.numbers) do
  local text = call('HGET', K.signals, number)
  if text then remove_signal(signal_header(text)) end
end
return reply({})
