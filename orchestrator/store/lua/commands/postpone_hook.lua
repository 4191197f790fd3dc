#!lua flags=allow-oom
-- Set the next attempt at a webhook event, unless another sender has delivered it.

call('ZADD', K.hooks, 'XX', now + args.delay_ms, args.event)
return reply({})
