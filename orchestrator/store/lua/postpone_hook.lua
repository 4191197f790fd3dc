#!lua flags=allow-oom
-- Set the next attempt at a webhook event, unless another sender has delivered it. In: event, delay_ms.

call('ZADD', K.HOOKS, 'XX', now + args.delay_ms, args.event)
return {'{}'}
