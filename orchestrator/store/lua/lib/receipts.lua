-- A change from outside takes effect once, however often it is sent. store/repeats.py adds `receipt` to its arguments.

-- Far longer than a caller repeats, or a lost connection can still deliver.
local RECEIPT_SECONDS = 300

local function once(change)
  local key = K.receipts .. args.receipt
  local kept = call('GET', key)
  if kept then return cjson.decode(kept) end
  local result = change()
  if not result.err then call('SET', key, cjson.encode(result), 'EX', RECEIPT_SECONDS) end
  return result
end
