-- The Redis store. ARGV is a method, a session's digest and the method's arguments. The reply is the stored format
-- version, the version of this script, and the method's result.
--
--   segue:version:sessions   the format version
--   segue:head:SESSION       a hash: id, epoch, length, created, updated, owner, user, and ".NAME" for each field
--   segue:messages:SESSION   a list
--   segue:lease:SESSION      its holder, until it expires
--   segue:sessions:OWNER     the set of a user's sessions; with no OWNER, of all sessions

-- Step N turns version N - 1 into version N. Only add steps.
local migrations = {
  function() end,
}

local session = ARGV[2]
local head, messages, lease = 'segue:head:' .. session, 'segue:messages:' .. session, 'segue:lease:' .. session
local index = 'segue:sessions:'
local methods = {}

local function now()
  local time = redis.call('TIME')
  return string.format('%d.%06d', time[1], time[2])
end

-- Sets the fields whose names and values fill ARGV from `first` on.
local function write(first)
  redis.call('HSET', head, 'updated', now())
  for i = first, #ARGV, 2 do
    redis.call('HSET', head, ARGV[i], ARGV[i + 1])
  end
end

local function exists()
  return redis.call('EXISTS', head) == 1
end

function methods.create()
  local id, epoch, owner, user = unpack(ARGV, 3, 6)
  if not exists() then
    redis.call('HSET', head, 'id', id, 'epoch', epoch, 'length', 0, 'created', now(), 'owner', owner, 'user', user)
    redis.call('DEL', messages)
    redis.call('SADD', index, session)
    redis.call('SADD', index .. owner, session)
    write(7)
  end
  return redis.call('HGETALL', head)
end

function methods.read()
  local epoch, length = unpack(redis.call('HMGET', head, 'epoch', 'length'))
  local count = (length or 0) - (epoch == ARGV[3] and ARGV[4] or 0)
  -- Counted from the end, a range costs nothing for what comes before it.
  return {redis.call('HGETALL', head), count > 0 and redis.call('LRANGE', messages, -count, -1) or {}}
end

function methods.append()
  local epoch, length = unpack(redis.call('HMGET', head, 'epoch', 'length'))
  if epoch ~= ARGV[3] or length ~= ARGV[4] then
    return 0
  end
  local count = tonumber(ARGV[5])
  for i = 6, 5 + count do
    redis.call('RPUSH', messages, ARGV[i])
  end
  redis.call('HINCRBY', head, 'length', count)
  write(6 + count)
  return 1
end

function methods.update()
  if exists() then
    write(3)
  end
end

function methods.clear()
  if exists() then
    redis.call('HSET', head, 'epoch', ARGV[3], 'length', 0)
    redis.call('UNLINK', messages)
    write(4)
  end
end

function methods.delete()
  local owner = redis.call('HGET', head, 'owner')
  redis.call('UNLINK', head, messages)
  redis.call('SREM', index, session)
  redis.call('SREM', index .. (owner or ''), session)
  return owner and 1 or 0
end

function methods.heads()
  local heads = {}
  for _, member in ipairs(redis.call('SMEMBERS', index .. ARGV[3])) do
    local found = redis.call('HGETALL', 'segue:head:' .. member)
    if #found > 0 then -- A server that is short of memory may have evicted it.
      heads[#heads + 1] = found
    end
  end
  return heads
end

function methods.lease()
  if (redis.call('GET', lease) or ARGV[3]) ~= ARGV[3] then
    return 0
  end
  redis.call('SET', lease, ARGV[3])
  redis.call('PEXPIRE', lease, ARGV[4])
  return 1
end

function methods.release()
  if redis.call('GET', lease) == ARGV[3] then
    redis.call('DEL', lease)
  end
end

local stored = tonumber(redis.call('GET', 'segue:version:sessions') or 0)
if stored > #migrations then
  return {stored, #migrations}
end
for version = stored + 1, #migrations do
  migrations[version]()
  redis.call('SET', 'segue:version:sessions', version)
end
return {stored, #migrations, methods[ARGV[1]]()}
