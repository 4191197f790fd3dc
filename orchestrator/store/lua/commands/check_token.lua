#!lua flags=allow-oom
-- Count a wrong token, or turn a right one into a browser's sign-in. People must get in when Redis is full, too.

if tonumber(call('GET', args.refusals) or 0) >= args.most then return refuse('limit', call('TTL', args.refusals)) end
if call('HEXISTS', K.tokens, args.token) == 0 then
  call('INCR', args.refusals)
  call('EXPIRE', args.refusals, args.window_seconds, 'NX')
  return refuse('unknown')
end
if args.sign_in then call('SET', args.sign_in, args.token, 'EX', args.seconds) end
return reply({})
