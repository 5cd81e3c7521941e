"""Spending in Redis.

Each scope is a hash. Its field `spent` is the amount spent. Every other field is a hold: the field's name is the hold's
id, and its value is the amount and the time of expiry, with a space between them.
"""

from typing import Any

from segue.storage.connections.redis import RedisConnection
from segue.storage.spending.protocol import Limits, Refusal

# KEYS are the scopes. ARGV is the hold's id, amount and seconds, and then each scope's limit, which may be empty.
# The reply is nil, or the position (from 1) of the scope that has no room and what it has spent.
_RESERVE_SCRIPT = """
local hold_id, amount, seconds = unpack(ARGV, 1, 3)
local limits = {unpack(ARGV, 4)}
local now = tonumber(redis.call('TIME')[1])

-- Returns the amounts spent and held, and deletes the holds that have expired.
local function read_scope(scope)
  local spent = '0' -- It stays text, because Lua's numbers would round a large amount.
  local held = 0
  local fields = redis.call('HGETALL', scope)
  for i = 1, #fields, 2 do
    local name = fields[i]
    local value = fields[i + 1]
    if name == 'spent' then
      spent = value
    else
      local hold_amount, expires = string.match(value, '(%d+) (.+)')
      if tonumber(expires) < now then
        redis.call('HDEL', scope, name)
      else
        held = held + hold_amount
      end
    end
  end
  return spent, held
end

-- The same rule as has_room in protocol.py.
local function has_room(limit, spent, held)
  if limit == nil then
    return true
  end
  if spent >= limit then
    return false
  end
  return held == 0 or spent + held + amount <= limit
end

for position, scope in ipairs(KEYS) do
  local spent, held = read_scope(scope)
  if not has_room(tonumber(limits[position]), tonumber(spent), held) then
    return {position, spent}
  end
end
for _, scope in ipairs(KEYS) do
  redis.call('HSET', scope, hold_id, amount .. ' ' .. (now + seconds))
end
"""

_SETTLE_SCRIPT = """
local hold_id, amount = unpack(ARGV)
for _, scope in ipairs(KEYS) do
  redis.call('HDEL', scope, hold_id)
  redis.call('HINCRBY', scope, 'spent', amount)
end
"""


class RedisSpending:
    """A `Spending` whose methods each run one script, which makes them atomic."""

    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis

    async def reserve(self, id: str, limits: Limits, amount: int, seconds: float) -> Refusal | None:
        scopes = list(limits)
        limit_arguments = ["" if limit is None else limit for limit in limits.values()]
        refusal = await self._run_script(_RESERVE_SCRIPT, scopes, id, amount, seconds, *limit_arguments)
        if not refusal:
            return None
        position, spent = refusal
        return scopes[int(position) - 1], int(spent)

    async def settle(self, id: str, scopes: list[str], amount: int) -> None:
        await self._run_script(_SETTLE_SCRIPT, scopes, id, amount)

    async def _run_script(self, script: str, scopes: list[str], *arguments: object) -> Any:
        keys = [f"segue:budget:1:{scope}" for scope in scopes]
        return await self._redis.command("EVAL", script, len(keys), *keys, *arguments)
