-- Compare and set within one shard's bounds. Returns 1 (done), 0 (a value has changed) or -1 (no room).
--
-- KEYS: two sorted sets of keys by expiry (plain, risky), a hash of counts, then the keys to write.
-- ARGV: max_states, then five for each write: 1 if a value is expected, that value, the new one, milliseconds, risky.
--       A write of 0 milliseconds erases, whatever is there. With no writes, the call tidies up and checks the server.
-- Counts are in slots: 'all', 'all CALLER', 'risky CALLER', and under its own name each key that takes more than one.
local plain, risky, counts = KEYS[1], KEYS[2], KEYS[3]
local SLOT_BYTES, SAMPLE = 4096, 16
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function slots(value) return math.max(1, math.ceil(#value / SLOT_BYTES)) end
local function caller(key) return string.match(string.reverse(key), '^[^:]*'):reverse() end
local function count(field) return tonumber(redis.call('HGET', counts, field) or 0) end

local function add(field, amount)
  if redis.call('HINCRBY', counts, field, amount) <= 0 then redis.call('HDEL', counts, field) end
end

local function charge(key, size, is_risky)
  add('all', size)
  add('all ' .. caller(key), size)
  if is_risky then add('risky ' .. caller(key), size) end
end

local function forget(key)
  local was_risky = redis.call('ZREM', risky, key) == 1
  if was_risky or redis.call('ZREM', plain, key) == 1 then
    charge(key, -math.max(1, count(key)), was_risky)
    redis.call('HDEL', counts, key)
  end
end

local function sweep(limit)
  for _, index in ipairs({plain, risky}) do
    for _, key in ipairs(redis.call('ZRANGEBYSCORE', index, '-inf', now - 1, 'LIMIT', 0, limit)) do forget(key) end
  end
end

-- Of a few states that are not risky, drop one of the caller who holds most: the one that expires first.
local function evict(spared)
  local drawn = redis.call('ZRANDMEMBER', plain, SAMPLE, 'WITHSCORES')
  local victim, most, soonest = nil, -1, 0
  for i = 1, #drawn, 2 do
    local held, expires = count('all ' .. caller(drawn[i])), tonumber(drawn[i + 1])
    if drawn[i] ~= spared and (held > most or held == most and expires < soonest) then
      victim, most, soonest = drawn[i], held, expires
    end
  end
  if victim then
    redis.call('DEL', victim)
    forget(victim)
  end
  return victim
end

-- The slots that fit: max_states, or fewer as the server nears its maxmemory. Some servers do not allow INFO.
local function capacity()
  local limit, info = tonumber(ARGV[1]), redis.pcall('INFO', 'memory')
  local most = type(info) == 'string' and tonumber(string.match(info, '\nmaxmemory:(%d+)')) or 0
  if most == 0 then return limit end
  if not string.find(info, 'maxmemory_policy:noeviction', 1, true) then error({err = 'EVICTS'}) end
  local used = string.match(info, '\nused_memory:(%d+)') - (string.match(info, 'not_counted_for_evict:(%d+)') or 0)
  return used < 0.7 * most and limit or math.min(limit, math.floor(count('all') * 0.8 * most / used))
end

local function make_room(key, growth, is_new)
  sweep(16)
  local limit, before = capacity(), count('all')
  local share = limit - math.floor(limit / 10)
  if before + growth <= share then return true end
  if is_new and count('risky ' .. caller(key)) >= share then return false end
  while count('all') + growth > math.max(limit, before - 8) and evict(key) do end
  return count('all') + growth <= math.max(before, is_new and limit or limit + math.floor(limit / 4))
end

local function write(key, old, value, milliseconds, is_risky)
  local size, index = slots(value), is_risky and risky or plain
  local growth = size - (old and slots(old) or 0)
  if growth > 0 and not make_room(key, growth, not old) then return false end
  -- A server that is out of memory lets a script go on once it has written, and this much needs no new memory.
  if growth <= 0 then redis.call('PEXPIRE', key, milliseconds) end
  redis.call('SET', key, value, 'PXAT', now + milliseconds)
  if growth ~= 0 or not redis.call('ZSCORE', index, key) then
    forget(key)
    charge(key, size, is_risky)
    if size > 1 then redis.call('HSET', counts, key, size) end
  end
  redis.call('ZADD', index, now + milliseconds, key)
  return true
end

if #KEYS == 3 then
  redis.call('HDEL', counts, '')  -- Fails on a replica, or on a server that cannot save.
  sweep(1000)
  capacity()
end
for i = 4, #KEYS do
  local at = 5 * (i - 4) + 1
  local expected = ARGV[at + 1] == '1' and ARGV[at + 2]
  if ARGV[at + 4] ~= '0' and redis.call('GET', KEYS[i]) ~= expected then return 0 end
end
for i = 4, #KEYS do
  local at = 5 * (i - 4) + 1
  if ARGV[at + 4] == '0' then
    redis.call('DEL', KEYS[i])
    forget(KEYS[i])
  elseif not write(KEYS[i], redis.call('GET', KEYS[i]), ARGV[at + 3], ARGV[at + 4], ARGV[at + 5] == '1') then
    return -1
  end
end
return 1
