#!lua flags=no-writes
-- The audit entries past an id, of one run or of all: up to `limit` from each of the two places, at one instant.
-- Each follows the reply as its id and then its JSON, as in `K.audit_more`.

local out = {'{}'}

local function members(key, prefix)
  local low, high = '[' .. prefix, '(' .. prefix .. ':'
  if args.after and args.newest_first then high = '(' .. prefix .. args.after end
  if args.after and not args.newest_first then low = '(' .. prefix .. args.after .. '~' end
  if args.newest_first then return call('ZREVRANGEBYLEX', key, high, low, 'LIMIT', 0, args.limit) end
  return call('ZRANGEBYLEX', key, low, high, 'LIMIT', 0, args.limit)
end

local function from_stream(found)
  for _, entry in ipairs(found) do
    local fields, time, place = {}, entry[1]:match('(%d+)-(%d+)')
    for i = 1, #entry[2], 2 do fields[entry[2][i]] = entry[2][i + 1] end
    out[#out + 1] = string.format('%s-%06d', time, place) .. cjson.encode(fields)
  end
end

if args.run then
  for _, member in ipairs(members(K.audit_by_run, args.run .. ':')) do
    local id = member:match(':(.*)')
    from_stream(call('XRANGE', K.audit, id, id))
  end
  for _, member in ipairs(members(K.audit_more_by_run, args.run .. ':')) do
    local id = member:match(':(.*)')
    out[#out + 1] = call('ZRANGEBYLEX', K.audit_more, '[' .. id, '(' .. id .. '~')[1]
  end
else
  local edge = args.after and '(' .. args.after or args.newest_first and '+' or '-'
  local command, last = args.newest_first and 'XREVRANGE' or 'XRANGE', args.newest_first and '-' or '+'
  from_stream(call(command, K.audit, edge, last, 'COUNT', args.limit))
  for _, member in ipairs(members(K.audit_more, '')) do out[#out + 1] = member end
end
return out
