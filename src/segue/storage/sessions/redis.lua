-- The session store in Redis. redis.py calls it, and protocol.py says what each method must do.
--
-- ARGV is the name of a method, the hash of a session's id, and then the method's own arguments.
-- The reply is the format version that was stored, the version that this script knows, and the method's result.
--
-- The keys, where SESSION is the hash of an id and OWNER is the hash of a user:
--
--   segue:version:sessions   the format version
--   segue:head:SESSION       a hash: id, epoch, length, created, updated, owner, user, and ".NAME" for each field
--   segue:messages:SESSION   the list of messages
--   segue:lease:SESSION      the holder of the lease, until the key expires
--   segue:sessions:OWNER     the set of one user's sessions
--   segue:sessions:          the set of all sessions

-- Migration N turns version N - 1 into version N. Never change a released migration: add another.
local migrations = {
  function() end,
}

local VERSION_KEY = 'segue:version:sessions'
local HEAD_PREFIX = 'segue:head:'
local INDEX_PREFIX = 'segue:sessions:'
local FIRST_ARGUMENT = 3

local method_name = ARGV[1]
local session = ARGV[2]
local head_key = HEAD_PREFIX .. session
local messages_key = 'segue:messages:' .. session
local lease_key = 'segue:lease:' .. session

local argument_position = FIRST_ARGUMENT

local function has_more_arguments()
  return argument_position <= #ARGV
end

local function next_argument()
  local argument = ARGV[argument_position]
  argument_position = argument_position + 1
  return argument
end

local function now()
  local seconds, microseconds = unpack(redis.call('TIME'))
  return string.format('%d.%06d', seconds, microseconds)
end

local function session_exists()
  return redis.call('EXISTS', head_key) == 1
end

-- Sets the time of the update, and the fields. All remaining arguments are fields: a name, its value, and so on.
local function finish_write()
  redis.call('HSET', head_key, 'updated', now())
  while has_more_arguments() do
    local name = next_argument()
    local value = next_argument()
    redis.call('HSET', head_key, name, value)
  end
end

local methods = {}

function methods.create()
  local id = next_argument()
  local epoch = next_argument()
  local owner = next_argument()
  local user = next_argument()
  if not session_exists() then
    redis.call('HSET', head_key, 'id', id, 'epoch', epoch, 'length', 0, 'created', now(), 'owner', owner, 'user', user)
    redis.call('DEL', messages_key)
    redis.call('SADD', INDEX_PREFIX, session)
    redis.call('SADD', INDEX_PREFIX .. owner, session)
    finish_write()
  end
  return redis.call('HGETALL', head_key)
end

function methods.read()
  local known_epoch = next_argument()
  local known_count = next_argument()
  local epoch, length = unpack(redis.call('HMGET', head_key, 'epoch', 'length'))
  local count = tonumber(length or 0)
  if epoch == known_epoch then
    count = count - known_count
  end
  local messages = {}
  if count > 0 then
    -- A range that is counted from the end costs nothing for the messages before it.
    messages = redis.call('LRANGE', messages_key, -count, -1)
  end
  return {redis.call('HGETALL', head_key), messages}
end

function methods.append()
  local expected_epoch = next_argument()
  local expected_length = next_argument()
  local count = tonumber(next_argument())
  local epoch, length = unpack(redis.call('HMGET', head_key, 'epoch', 'length'))
  if epoch ~= expected_epoch or length ~= expected_length then
    return 0
  end
  for _ = 1, count do
    redis.call('RPUSH', messages_key, next_argument())
  end
  redis.call('HINCRBY', head_key, 'length', count)
  finish_write()
  return 1
end

function methods.update()
  if session_exists() then
    finish_write()
  end
end

function methods.clear()
  local new_epoch = next_argument()
  if session_exists() then
    redis.call('HSET', head_key, 'epoch', new_epoch, 'length', 0)
    redis.call('UNLINK', messages_key)
    finish_write()
  end
end

function methods.delete()
  local owner = redis.call('HGET', head_key, 'owner')
  redis.call('UNLINK', head_key, messages_key)
  redis.call('SREM', INDEX_PREFIX, session)
  if not owner then
    return 0
  end
  redis.call('SREM', INDEX_PREFIX .. owner, session)
  return 1
end

-- Returns the sessions of one owner, or all sessions if the owner is empty.
function methods.list_sessions()
  local owner = next_argument()
  return redis.call('SMEMBERS', INDEX_PREFIX .. owner)
end

-- Returns the heads of the sessions that are its arguments.
function methods.read_heads()
  local heads = {}
  while has_more_arguments() do
    local head = redis.call('HGETALL', HEAD_PREFIX .. next_argument())
    if #head > 0 then -- It may have been deleted, or evicted by a server that is short of memory.
      table.insert(heads, head)
    end
  end
  return heads
end

function methods.lease()
  local holder = next_argument()
  local milliseconds = next_argument()
  local current_holder = redis.call('GET', lease_key)
  if current_holder and current_holder ~= holder then
    return 0
  end
  redis.call('SET', lease_key, holder)
  redis.call('PEXPIRE', lease_key, milliseconds)
  return 1
end

function methods.release()
  local holder = next_argument()
  if redis.call('GET', lease_key) == holder then
    redis.call('DEL', lease_key)
  end
end

local stored_version = tonumber(redis.call('GET', VERSION_KEY) or 0)
local known_version = #migrations
if stored_version > known_version then
  return {stored_version, known_version}
end
for version = stored_version + 1, known_version do
  migrations[version]()
  redis.call('SET', VERSION_KEY, version)
end
local result = methods[method_name]()
return {stored_version, known_version, result}
