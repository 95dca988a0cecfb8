-- Applies one commit, atomically and once. Returns the sequence number that Redis is at afterwards,
-- -1 if a newer coordinator has taken over, or -2 if Redis has forgotten this one's epoch.
-- KEYS: the meta hash, and the hash of a large commit's pieces. ARGV: epoch, sequence, the count of
-- pieces, then commands, each after its count of words. Pieces hold such words, each after its length.
local meta = redis.call('HMGET', KEYS[1], 'epoch', 'sequence')
local epoch, stored = tonumber(meta[1] or 0), tonumber(meta[2] or 0)
if epoch > tonumber(ARGV[1]) then return -1 end
if epoch < tonumber(ARGV[1]) then return -2 end
if stored + 1 ~= tonumber(ARGV[2]) then return stored end

local words, at, pieces = ARGV, 4, {}
for number = 1, tonumber(ARGV[3]) do
  pieces[number] = redis.call('HGET', KEYS[2], number)
  if not pieces[number] then return redis.error_reply('ERR a piece of the commit is missing') end
end
if #pieces > 0 then
  redis.call('UNLINK', KEYS[2])
  local bytes, offset = table.concat(pieces), 1
  words, at = {}, 1
  while offset <= #bytes do
    local word
    word, offset = struct.unpack('<I4c0', bytes, offset)
    words[#words + 1] = word
  end
end

-- A script that fails keeps what it has written. So the sequence number is written last, and the
-- commit is sent again whole: each of its commands can be repeated.
while at <= #words do
  local count = tonumber(words[at])
  redis.call(unpack(words, at + 1, at + count))
  at = at + count + 1
end
redis.call('HSET', KEYS[1], 'sequence', ARGV[2])
return stored + 1
