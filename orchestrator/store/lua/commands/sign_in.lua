#!lua flags=allow-oom
-- Record the sign-in of a person whom the identity provider has vouched for, also when Redis is full.

call('SET', args.sign_in, args.person, 'EX', args.seconds)
call('SADD', args.sign_ins, args.sign_in)
call('EXPIRE', args.sign_ins, args.seconds)
return reply({})
